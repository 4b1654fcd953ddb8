package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
)

const (
	formBoundary   = "b6f1c09e47d2a853"
	formHeader     = "Content-Type: multipart/form-data; boundary=" + formBoundary
	transcribePath = "/v1/audio/transcriptions"
)

// upload is a form with a megabyte of noise as its file, and then a model field for each name.
func upload(fileField string, models ...string) string {
	var body strings.Builder // Writing to it cannot fail.
	form := multipart.NewWriter(&body)
	_ = form.SetBoundary(formBoundary)
	file, _ := form.CreateFormFile(fileField, "noise.bin")
	_, _ = io.CopyN(file, rand.NewChaCha8([32]byte{}), 1<<20)
	for _, model := range models {
		_ = form.WriteField("model", model)
	}
	_ = form.Close()
	return body.String()
}

func TestAnUploadIsRoutedAndRenamedWithItsFileUntouched(t *testing.T) {
	t.Parallel()
	g, engine := startRoutes(t)
	for _, c := range []struct{ endpoint, field, model, upstream, sentModel string }{
		{"audio/transcriptions", "file", "renamed", "a", `org/"quoted"`},
		{"audio/translations", "file", "gpt-4o", "c", "gpt-4o"},
		{"images/edits", "image[]", "renamed", "a", `org/"quoted"`},
	} {
		r := g.do(http.MethodPost, "/v1/"+c.endpoint, upload(c.field, c.model), formHeader).want(t, 200)
		got := engine.last(t)
		wantEqual(t, "path", got.uri, fmt.Sprintf("/%s/%s", c.upstream, c.endpoint))
		wantEqual(t, "Content-Type", "Content-Type: "+got.header.Get("Content-Type"), formHeader)
		wantEqual(t, "the form", got.body, upload(c.field, c.sentModel))
		wantEqual(t, "the model logged", g.recordOf(t, r).Model, c.model)
	}
}

func TestAnImageEditNeedsNoModel(t *testing.T) {
	t.Parallel()
	engine := startUpstream(t, answerChat)
	setup{url: engine.URL}.start(t).do(http.MethodPost, "/v1/images/edits", upload("image"), formHeader).want(t, 200)
	wantEqual(t, "the form", engine.last(t).body, upload("image"))
}

func TestAllowListsApplyToUploads(t *testing.T) {
	t.Parallel()
	g, engine := startRoutes(t)
	refusal := g.chat(chatFor("renamed", 5), narrowCaller)
	wantBetween(t, "a chat's status", float64(refusal.status), 403, 404)
	wantEqual(t, "the refusal", g.do(http.MethodPost, transcribePath, upload("file", "renamed"), formHeader, narrowCaller).want(t, refusal.status).body, refusal.body)
	wantEqual(t, "requests relayed", len(engine.arrivals()), 0)
	g.do(http.MethodPost, transcribePath, upload("file", "gpt-4o"), formHeader, narrowCaller).want(t, 200)
}

func TestABadFormIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	g, engine := startRoutes(t)
	good := upload("file", "chat")
	for cause, body := range map[string]string{
		"is required":    upload("file"),
		"more than once": upload("file", "chat", "gpt-4o"),
		"lower case":     strings.Replace(good, `name="model"`, `name="Model"`, 1),
		"final boundary": good[:len(good)/2],
	} {
		wantContains(t, "the error", g.do(http.MethodPost, transcribePath, body, formHeader).want(t, 400).body, cause)
	}
	wantContains(t, "the error", g.do(http.MethodPost, transcribePath, good, "Content-Type: multipart/form-data").want(t, 400).body, "boundary")
	wantContains(t, "the error", g.chat(good, formHeader).want(t, 400).body, "JSON")
	wantEqual(t, "requests relayed", len(engine.arrivals()), 0)
}
