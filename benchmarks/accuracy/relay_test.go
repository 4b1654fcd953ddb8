package accuracy

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/hopwatch/hopwatch/benchmarks/traffic"
)

var timingsField = regexp.MustCompile(`,"timings":\{[^{}]*\}`)

// relay stands before an engine with one slot, and learns each request's true
// wait without the engine's timings: it lasts until the stream before it ends.
type relay struct {
	engine          string
	withholdTimings bool

	mu sync.Mutex
	// passages are in the order in which they ended, and so in which they held the slot.
	passages []passage
}

type passage struct {
	id             string
	arrived, ended time.Time
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // the engine refuses a short body
	id, arrived := rand.Text(), time.Now()
	response, err := traffic.Post(request.Context(), r.engine, bytes.NewReader(body))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.Header().Set("X-Request-Id", id)
	w.WriteHeader(response.StatusCode)
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		line := lines.Text()
		if line == "data: [DONE]" {
			r.noteEnd(id, arrived)
		}
		if r.withholdTimings {
			line = timingsField.ReplaceAllString(line, "")
		}
		// If the gateway has left, the request's context ends the loop.
		if _, _ = io.WriteString(w, line+"\n"); line == "" {
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func (r *relay) noteEnd(id string, arrived time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passages = append(r.passages, passage{id, arrived, time.Now()})
}

func (r *relay) trueWait(id string) (wait time.Duration, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var slotFreed time.Time
	for _, p := range r.passages {
		if p.id == id {
			return max(slotFreed.Sub(p.arrived), 0), true
		}
		slotFreed = p.ended
	}
	return 0, false
}
