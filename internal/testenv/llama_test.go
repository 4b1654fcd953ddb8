package testenv

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestTinyModelSaysLettersUntilMaxTokens(t *testing.T) {
	request := `{"messages":[{"role":"user","content":"héllo"}],"max_tokens":200}`
	response, err := http.Post(StartLlama(t).URL+"/chat/completions", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		Choices []struct{ Message struct{ Content string } }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || len(reply.Choices) != 1 {
		t.Fatalf("reply %+v: %v", reply, err)
	}
	if text := reply.Choices[0].Message.Content; !regexp.MustCompile(`^( ?[a-z]){200}$`).MatchString(text) {
		t.Errorf("the model said %q, want 200 letters", text)
	}
}
