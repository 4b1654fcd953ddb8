package middleware

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"

	"github.com/hopwatch/hopwatch/configs"
)

const (
	maxCachedTokens = 10_000
	// clockSkew lets in a fresh token from an issuer whose clock runs ahead. It does not extend expiry.
	clockSkew = 5 * time.Second
)

var (
	errMalformedToken = invalidKey("it is neither one of this gateway's keys nor a well-formed JWT")
	errUnknownIssuer  = invalidKey("the token's issuer (iss) is not trusted here")
	errBadSignature   = invalidKey("the token's signature or algorithm does not match its issuer's key")
	errExpiredToken   = invalidKey("the token has expired; get a new one")
	errEarlyToken     = invalidKey("the token is not valid yet (nbf); check the issuer's clock")
	errWrongAudience  = invalidKey("the token's audience (aud) is not this gateway")
	errMissingClaim   = invalidKey("the token must have an expiry (exp) and an audience (aud)")
	errWrongWorkload  = invalidKey("the token names no workload that its issuer may use")
)

func looksLikeToken(credential []byte) bool { return bytes.Count(credential, []byte(".")) == 2 }

// tokenVerifier checks JWTs, and remembers the good ones: a signature costs far more than a request.
type tokenVerifier struct {
	signers   map[string][]signer // by issuer; several while a key is rotated
	workloads map[string]*Workload
	verified  *otter.Cache[digest, verifiedToken]
}

type verifiedToken struct {
	caller Caller
	expiry time.Time
}

// signer is one key of an issuer.
type signer struct {
	config configs.Issuer
	parser *jwt.Parser
	key    jwt.VerificationKey
}

func newTokenVerifier(issuers []configs.Issuer, workloads map[string]*Workload) (*tokenVerifier, error) {
	signers := map[string][]signer{}
	for _, issuer := range issuers {
		s, err := newSigner(issuer)
		if err != nil {
			return nil, fmt.Errorf("the key of the JWT issuer %q: %w", issuer.Issuer, err)
		}
		signers[issuer.Issuer] = append(signers[issuer.Issuer], s)
	}
	verified, err := otter.New(&otter.Options[digest, verifiedToken]{MaximumSize: maxCachedTokens})
	return &tokenVerifier{signers: signers, workloads: workloads, verified: verified}, err
}

func newSigner(issuer configs.Issuer) (signer, error) {
	s := signer{config: issuer, key: []byte(issuer.Secret)}
	algorithms := []string{"HS256", "HS384", "HS512"}
	if issuer.Secret == "" {
		key, err := issuer.PublicKey()
		if err != nil {
			return signer{}, err
		}
		s.key, algorithms = key, algorithmsFor(key)
	}
	s.parser = jwt.NewParser(jwt.WithValidMethods(algorithms), jwt.WithIssuer(issuer.Issuer),
		jwt.WithAudience(issuer.Audience), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew))
	return s, nil
}

// algorithmsFor lets the key, never the token, choose the family of algorithms.
func algorithmsFor(key crypto.PublicKey) []string {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		return []string{fmt.Sprintf("ES%d", min(key.Params().BitSize, 512))} // P-521 signs ES512.
	}
	return []string{"EdDSA"}
}

func (v *tokenVerifier) authenticate(credential []byte, sum digest) (Caller, error) {
	token, cached := v.verified.GetIfPresent(sum)
	if !cached {
		var err error
		if token, err = v.verify(string(credential)); err != nil {
			return Caller{}, err
		}
		v.verified.Set(sum, token)
	}
	if !time.Now().Before(token.expiry) {
		v.verified.Invalidate(sum)
		return Caller{}, errExpiredToken
	}
	return token.caller, nil
}

// verify tries each key of the issuer that the token names. The refusal of a key
// that did sign the token says more than that of one that did not.
func (v *tokenVerifier) verify(text string) (verifiedToken, error) {
	unverified := jwt.MapClaims{}
	if _, _, err := jwt.NewParser().ParseUnverified(text, unverified); err != nil {
		return verifiedToken{}, errMalformedToken
	}
	issuer, _ := unverified["iss"].(string)
	if len(v.signers[issuer]) == 0 {
		return verifiedToken{}, errUnknownIssuer
	}
	refusal := errBadSignature
	for _, s := range v.signers[issuer] {
		token, err := s.verify(text, v.workloads)
		if err == nil {
			return token, nil
		}
		if !errors.Is(err, errBadSignature) {
			refusal = err
		}
	}
	return verifiedToken{}, refusal
}

func (s signer) verify(text string, workloads map[string]*Workload) (verifiedToken, error) {
	claims := jwt.MapClaims{}
	if _, err := s.parser.ParseWithClaims(text, claims, func(*jwt.Token) (any, error) { return s.key, nil }); err != nil {
		return verifiedToken{}, explain(err)
	}
	name, _ := claims[s.config.WorkloadClaim].(string)
	if workloads[name] == nil || !matchesAny(s.config.Workloads, name) {
		return verifiedToken{}, errWrongWorkload
	}
	expiry, _ := claims.GetExpirationTime() // The parser has required it.
	subject, _ := claims["sub"].(string)
	caller := Caller{Workload: workloads[name], KeyID: shortID("jwt_", s.config.Issuer+"\x00"+subject)}
	return verifiedToken{caller: caller, expiry: expiry.Time}, nil
}

// explain replaces the library's errors, which can quote parts of the token.
func explain(err error) error {
	switch {
	case errors.Is(err, jwt.ErrTokenSignatureInvalid):
		return errBadSignature
	case errors.Is(err, jwt.ErrTokenExpired):
		return errExpiredToken
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return errEarlyToken
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return errWrongAudience
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return errMissingClaim
	}
	return errMalformedToken
}
