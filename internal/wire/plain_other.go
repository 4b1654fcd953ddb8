//go:build !amd64 || portable

package wire

func skipPlain(p []byte) int { return skipPlainWords(p) }
