// Package middleware decides who is calling and whether they may: keys, JWTs,
// model access and admission under limits.
package middleware

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/hopwatch/hopwatch/configs"
)

// ErrInvalidKey is wrapped by every error of Authenticate. Their messages are
// safe to show the caller, and never quote the credential.
var ErrInvalidKey = errors.New("invalid API key")

var (
	errNoKey      = invalidKey(`none was sent; send it as "Authorization: Bearer KEY"`)
	errUnknownKey = invalidKey("it is not one of this gateway's keys")
)

func invalidKey(cause string) error { return fmt.Errorf("%w: %s", ErrInvalidKey, cause) }

// Caller is who sent a request.
type Caller struct {
	Workload *Workload
	// KeyID tells a workload's keys, or its tokens' subjects, apart in records. It is
	// the same on every replica and is no credential. It is empty when keys are forwarded.
	KeyID string
}

// Workload is a named unit of access and limits.
type Workload struct {
	Name   string
	Config *configs.Workload // never nil
}

// Allows reports whether the workload may ask for model.
func (w *Workload) Allows(model string) bool {
	return w.Config.Models == nil || matchesAny(w.Config.Models, model)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return configs.Match(pattern, name) })
}

type digest = [sha256.Size]byte

// Authenticator knows the callers of one configuration. It is safe for concurrent use.
type Authenticator struct {
	everyone *Workload // set when keys are forwarded, not checked
	// Looking up a hash takes no time that depends on how much of a key was right.
	keys   map[digest]Caller
	tokens *tokenVerifier // nil without issuers
}

// NewAuthenticator compiles the keys and issuers of a loaded configuration.
func NewAuthenticator(cfg *configs.Config) (*Authenticator, error) {
	workloads := map[string]*Workload{}
	for name, config := range cfg.Workloads {
		workloads[name] = &Workload{Name: name, Config: config}
	}
	if cfg.Auth == configs.AuthForward {
		if everyone := workloads[configs.DefaultWorkload]; everyone != nil {
			return &Authenticator{everyone: everyone}, nil
		}
		return &Authenticator{everyone: &Workload{Name: configs.DefaultWorkload, Config: &configs.Workload{}}}, nil
	}
	keys, err := indexKeys(workloads)
	if err != nil {
		return nil, err
	}
	a := &Authenticator{keys: keys}
	if len(cfg.JWT) > 0 {
		if a.tokens, err = newTokenVerifier(cfg.JWT, workloads); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func indexKeys(workloads map[string]*Workload) (map[digest]Caller, error) {
	keys := map[digest]Caller{}
	for name, workload := range workloads {
		for _, key := range workload.Config.Keys {
			sum, err := configs.KeyDigest(key)
			if err != nil {
				return nil, fmt.Errorf("a key of the workload %q: %w", name, err)
			}
			keys[sum] = Caller{Workload: workload, KeyID: shortID("key_", string(sum[:]))}
		}
	}
	return keys, nil
}

// shortID hashes again, so that an id shares no digits with a key's configured hash.
func shortID(prefix, identity string) string {
	sum := sha256.Sum256([]byte(prefix + identity))
	return prefix + hex.EncodeToString(sum[:5])
}

// Authenticate names the caller who holds credential: a key or a JWT, without
// "Bearer". It does not keep credential, and allocates nothing for a key.
func (a *Authenticator) Authenticate(credential []byte) (Caller, error) {
	if a.everyone != nil {
		return Caller{Workload: a.everyone}, nil
	}
	if len(credential) == 0 {
		return Caller{}, errNoKey
	}
	sum := sha256.Sum256(credential)
	if caller, known := a.keys[sum]; known {
		return caller, nil
	}
	if a.tokens != nil && looksLikeToken(credential) {
		return a.tokens.authenticate(credential, sum)
	}
	return Caller{}, errUnknownKey
}
