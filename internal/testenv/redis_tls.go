//go:build unix

package testenv

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

// StartRedisTLS is [StartRedis] with a second port for TLS. It returns that
// port's address, and the file of the private authority that vouches for it.
func StartRedisTLS(t testing.TB, extraArgs ...string) (addr, caFile string) {
	t.Helper()
	lender := httptest.NewTLSServer(nil) // of a self-signed certificate for loopback
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	dir := t.TempDir()
	caFile, keyFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "key.pem")
	if err := errors.Join(err, writePEM(caFile, "CERTIFICATE", lender.Certificate().Raw), writePEM(keyFile, "PRIVATE KEY", key)); err != nil {
		t.Fatal(err)
	}
	addr = FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	StartRedis(t, append([]string{"--tls-port", port, "--tls-cert-file", caFile, "--tls-key-file", keyFile, "--tls-auth-clients", "no"}, extraArgs...)...)
	return addr, caFile
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
