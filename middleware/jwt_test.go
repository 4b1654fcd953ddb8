package middleware

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var sharedSecret = []byte("shared")

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// trusting returns an authenticator with one entry for the issuer "id" per key.
func trusting(t *testing.T, keys ...string) *Authenticator {
	text := "workloads: {search-prod: {}, billing: {}}\njwt:\n"
	for _, key := range keys {
		text += "  - {issuer: id, audience: hopwatch, workloads: ['search-*'], " + key + "}\n"
	}
	return authenticatorFor(t, text)
}

func publicPEM(key crypto.Signer) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(key.Public()))})
}

func publicKeyFile(t *testing.T, key crypto.Signer) string {
	path := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(path, publicPEM(key), 0o600); err != nil {
		t.Fatal(err)
	}
	return "public_key_file: '" + path + "'"
}

// signed returns a valid token, but for the changes. A nil removes a claim.
func signed(algorithm string, key crypto.PrivateKey, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"iss": "id", "aud": "hopwatch", "workload": "search-prod", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return orPanic(jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), claims).SignedString(key))
}

func TestAPublicKeyVerifiesOnlyItsOwnFamily(t *testing.T) {
	rsaKey := orPanic(rsa.GenerateKey(rand.Reader, 2048))
	for algorithm, key := range map[string]crypto.Signer{
		"RS256": rsaKey, "PS384": rsaKey,
		"ES256": orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"ES384": orPanic(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"ES512": orPanic(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
		"EdDSA": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	} {
		t.Run(algorithm, func(t *testing.T) {
			a := trusting(t, publicKeyFile(t, key))
			if got := callerOf(t, a, signed(algorithm, key, nil)).Workload.Name; got != "search-prod" {
				t.Errorf("got the workload %s", got)
			}
			wantInvalidKey(t, a, signed("HS256", publicPEM(key), nil), "algorithm")
			wantInvalidKey(t, a, signed("none", jwt.UnsafeAllowNoneSignatureType, nil), "algorithm")
		})
	}
}

func TestEveryClaimIsEnforced(t *testing.T) {
	a := trusting(t, "secret: shared")
	for _, c := range []struct {
		cause   string
		changes jwt.MapClaims
	}{
		{"issuer (iss)", jwt.MapClaims{"iss": "other"}},
		{"audience (aud) is not", jwt.MapClaims{"aud": "other"}},
		{"must have", jwt.MapClaims{"aud": nil}},
		{"must have", jwt.MapClaims{"exp": nil}},
		{"must have", jwt.MapClaims{"exp": 0}},
		{"well-formed", jwt.MapClaims{"exp": "tomorrow"}},
		{"expired", jwt.MapClaims{"exp": time.Now().Add(-time.Second).Unix()}},
		{"expired", jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()}},
		{"not valid yet", jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}},
		{"no workload", jwt.MapClaims{"workload": "billing"}},
		{"no workload", jwt.MapClaims{"workload": "search-absent"}},
		{"no workload", jwt.MapClaims{"workload": nil}},
	} {
		t.Run(c.cause, func(t *testing.T) { wantInvalidKey(t, a, signed("HS256", sharedSecret, c.changes), c.cause) })
	}
	wantInvalidKey(t, a, signed("HS256", []byte("other"), nil), "signature")
	wantInvalidKey(t, a, "not.a.token", "well-formed")
}

func TestAnIssuerMayHaveTwoKeysWhileRotating(t *testing.T) {
	a := trusting(t, "secret: shared", "secret: next, workload_claim: app")
	before := callerOf(t, a, signed("HS256", sharedSecret, jwt.MapClaims{"sub": "x", "aud": []string{"other", "hopwatch"}}))
	after := callerOf(t, a, signed("HS512", []byte("next"), jwt.MapClaims{"sub": "x", "workload": nil, "app": "search-prod"}))
	if before != after {
		t.Errorf("one subject is %+v, then %+v", before, after)
	}
	wantInvalidKey(t, a, signed("HS256", sharedSecret, jwt.MapClaims{"exp": 1}), "expired")
}

func TestAVerifiedTokenIsCachedUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, token := trusting(t, "secret: shared"), signed("HS256", sharedSecret, nil)
		callerOf(t, a, token)
		a.tokens.signers = nil // Only the cache can vouch for it now.
		time.Sleep(time.Hour - time.Second)
		callerOf(t, a, token)
		time.Sleep(time.Second)
		wantInvalidKey(t, a, token, "expired")
	})
}

func TestTheTokenCacheIsBounded(t *testing.T) {
	a := trusting(t, "secret: shared")
	for i := range maxCachedTokens + 100 {
		callerOf(t, a, signed("HS256", sharedSecret, jwt.MapClaims{"sub": strconv.Itoa(i)}))
	}
	a.tokens.verified.CleanUp()
	if size := a.tokens.verified.EstimatedSize(); size > maxCachedTokens {
		t.Errorf("%d tokens are cached", size)
	}
}
