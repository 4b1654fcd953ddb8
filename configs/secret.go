package configs

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

const redacted = "[redacted]"

// Secret is text that must not be shown. It prints, logs and marshals as
// "[redacted]"; string(secret) gives its value.
type Secret string

// String hides the value.
func (Secret) String() string { return redacted }

// Format hides the value from every fmt verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText hides the value from encoders and log/slog.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// KeyDigest returns the SHA-256 of the key that an entry of Workload.Keys stands for.
func KeyDigest(key Secret) ([sha256.Size]byte, error) {
	prefix, digits, found := strings.Cut(string(key), ":")
	if !found || !strings.EqualFold(prefix, "sha256") {
		return sha256.Sum256([]byte(key)), nil
	}
	digest, err := hex.DecodeString(strings.TrimSpace(digits))
	if err != nil || len(digest) != sha256.Size {
		return [sha256.Size]byte{}, errors.New(`"sha256:" must be followed by 64 hex digits, as printed by: printf %s "$KEY" | sha256sum`)
	}
	return [sha256.Size]byte(digest), nil
}
