// Package traffic makes the benchmarks' requests, and reports their figures against targets.
package traffic

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"

	"github.com/hopwatch/hopwatch/internal/testenv"
)

// Key is the caller's key, which the gateway's config must list.
const Key = "caller-key-3f9a1c77e2b04d58"

// client opens a connection for each request, as llama-server closes each after a stream.
var client = &http.Client{Timeout: testenv.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// Post sends a chat completion to a base URL.
func Post(ctx context.Context, base string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/chat/completions", body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+Key)
	request.Header.Set("Content-Type", "application/json")
	return client.Do(request)
}

// Words returns n words of one letter, each after a space.
func Words(random *rand.Rand, n int) string {
	text := make([]byte, 0, 2*n)
	for range n {
		text = append(text, ' ', "abcdefghijklmnopqrstuvwxyz"[random.IntN(26)])
	}
	return string(text)
}
