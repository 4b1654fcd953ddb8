package middleware

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/MicahParks/jwkset"
)

const (
	jwksTimeout  = 10 * time.Second
	maxJWKSBytes = 1 << 20
	maxJWKSKeys  = 100
	maxRedirects = 5
	minRSABits   = 2048
	maxRSABits   = 8192
)

// publishedKey is a signing key from a JWKS.
type publishedKey struct {
	id         string
	key        crypto.PublicKey
	algorithms []string
}

// ProbeJWKS fetches a JWKS once, and counts the keys that the gateway would verify tokens with.
func ProbeJWKS(ctx context.Context, url string) (keyCount int, err error) {
	keys, err := fetchJWKS(ctx, url)
	return len(keys), err
}

var jwksClient = &http.Client{
	Timeout:   jwksTimeout,
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case len(via) > maxRedirects:
			return errors.New("it redirects too often")
		case via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
			return errors.New("it redirects from HTTPS to plain HTTP")
		}
		return nil
	},
}

// fetchJWKS returns at least one key, or an error that does not quote the address.
func fetchJWKS(ctx context.Context, address string) ([]publishedKey, error) {
	document, err := download(ctx, address)
	if located, ok := errors.AsType[*url.Error](err); ok {
		return nil, located.Err
	}
	if err != nil {
		return nil, err
	}
	return parseJWKS(document)
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/jwk-set+json, application/json")
	response, err := jwksClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(response.Body, maxJWKSBytes+1))
	if len(document) > maxJWKSBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxJWKSBytes>>20)
	}
	return document, err
}

// parseJWKS passes over the keys that it cannot use, as RFC 7517 asks.
func parseJWKS(document []byte) ([]publishedKey, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(document, &set) != nil || set.Keys == nil {
		return nil, errors.New(`it is not JSON with a list of "keys"; use the jwks_uri of the provider's discovery document`)
	}
	if len(set.Keys) > maxJWKSKeys {
		return nil, fmt.Errorf("it has more than %d keys", maxJWKSKeys)
	}
	var keys []publishedKey
	for _, text := range set.Keys {
		if key, usable := parseJWK(text); usable {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("it has no public signing key: RSA of %d to %d bits, ECDSA or Ed25519", minRSABits, maxRSABits)
	}
	return keys, nil
}

func parseJWK(text json.RawMessage) (key publishedKey, usable bool) {
	// The skipped checks compare a key with its certificates and thumbprints, on which trust does not rest.
	jwk, err := jwkset.NewJWKFromRawJSON(text, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
	if err != nil || !canVerify(jwk.Key()) || !meantToVerify(jwk.Marshal()) {
		return publishedKey{}, false
	}
	key = publishedKey{id: jwk.Marshal().KID, key: jwk.Key(), algorithms: algorithmsFor(jwk.Key())}
	if stated := jwk.Marshal().ALG.String(); stated != "" {
		key.algorithms = slices.DeleteFunc(key.algorithms, func(algorithm string) bool { return algorithm != stated })
	}
	return key, len(key.algorithms) > 0
}

func canVerify(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return minRSABits <= key.N.BitLen() && key.N.BitLen() <= maxRSABits
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	}
	return false
}

func meantToVerify(jwk jwkset.JWKMarshal) bool {
	return (jwk.USE == "" || jwk.USE == jwkset.UseSig) && (len(jwk.KEYOPS) == 0 || slices.Contains(jwk.KEYOPS, jwkset.KeyOpsVerify))
}
