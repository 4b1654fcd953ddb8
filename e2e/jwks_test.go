//go:build unix

package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// signingKey is a key of an identity provider.
type signingKey struct {
	// jwks is a set of this key alone, and header carries a token that it signed.
	jwks, header string
}

func newSigningKey(t *testing.T, id string) signingKey {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"iss": "test-issuer", "aud": "hopwatch", "workload": "app", "exp": time.Now().Add(time.Hour).Unix()})
	token.Header["kid"] = id
	text, err := token.SignedString(private)
	must(t, err)
	jwks := fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, id, base64.RawURLEncoding.EncodeToString(public))
	return signingKey{jwks, "Authorization: Bearer " + text}
}

func publishing(document string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, document) }
}

// identityProvider serves a JWKS in a way that a test can change.
type identityProvider struct {
	*upstream
	handler atomic.Value
	config  string
}

func startIdentityProvider(t *testing.T, handler http.HandlerFunc) *identityProvider {
	p := &identityProvider{}
	p.become(handler)
	p.upstream = startUpstream(t, func(w http.ResponseWriter, r *http.Request) { p.handler.Load().(http.HandlerFunc)(w, r) })
	p.config = setup{url: simURL(t), more: issuer(fmt.Sprintf("jwks_url: %q", p.URL+"/jwks"))}.yaml()
	return p
}

func (p *identityProvider) become(handler http.HandlerFunc) { p.handler.Store(handler) }

// serveTrusting returns once the gateway has the provider's keys. It asks with a token only
// when they have long been sent, so that the one refetch that tokens may cause is left for the test.
func serveTrusting(t *testing.T, key signingKey) (*gateway, *identityProvider) {
	p := startIdentityProvider(t, publishing(key.jwks))
	g := serve(t, p.config)
	g.Await(t, "the first fetch", func() bool { return len(p.arrivals()) > 0 })
	g.recordOf(t, g.chat(plainChat, "x-sim-prefill: 500ms").want(t, 200))
	wantEqual(t, "workload", g.recordOf(t, g.chat(plainChat, key.header).want(t, 200)).Workload, "app")
	return g, p
}

func TestARotatedSigningKeyWorksAtOnceAndTheOldOneStops(t *testing.T) {
	t.Parallel()
	old, rotated := newSigningKey(t, "old"), newSigningKey(t, "new")
	g, p := serveTrusting(t, old)
	p.become(publishing(rotated.jwks))
	g.chat(plainChat, rotated.header).want(t, 200)
	wantContains(t, "the error", g.chat(plainChat, old.header).wantError(t, 401, "invalid_api_key").body, "kid")
}

func TestUnknownKeyIDsCannotFloodTheProvider(t *testing.T) {
	t.Parallel()
	g, p := serveTrusting(t, newSigningKey(t, "known"))
	for i := range 50 {
		g.chat(plainChat, newSigningKey(t, fmt.Sprint(i)).header).wantError(t, 401, "invalid_api_key")
	}
	wantBetween(t, "fetches", float64(len(p.arrivals())), 2, 4)
}

func TestTheLastGoodKeysOutlastTheProviderAndAReload(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]http.HandlerFunc{
		"error": refusing(500), "garbage": publishing("<html>"), "empty": publishing(`{"keys":[]}`), "hang-up": hangingUp,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			key := newSigningKey(t, "known")
			g, p := serveTrusting(t, key)
			p.become(failure)
			g.chat(plainChat, newSigningKey(t, "other").header).want(t, 401)
			g.chat(plainChat, key.header).want(t, 200)
			g.reloadWith(t, p.config)
			g.chat(plainChat, key.header).want(t, 200)
			wantContains(t, "the log", g.Stderr(), "cannot fetch the JWKS")
		})
	}
}

func TestTokensGet503UntilTheJWKSIsFirstFetched(t *testing.T) {
	t.Parallel()
	key, up := newSigningKey(t, "known"), make(chan struct{})
	p := startIdentityProvider(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-up:
			publishing(key.jwks)(w, r)
		case <-r.Context().Done():
		}
	})
	g := serve(t, p.config)
	g.chat(plainChat).want(t, 200)
	wantContains(t, "the error", g.chat(plainChat, key.header).want(t, 503).body, "JWKS")
	close(up)
	testenv.Eventually(t, "the token to pass", func() bool { return g.chat(plainChat, key.header).status == http.StatusOK })
}
