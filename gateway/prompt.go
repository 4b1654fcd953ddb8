package gateway

import (
	"hash/maphash"
	"sync"

	"github.com/hopwatch/hopwatch/internal/recall"
	"github.com/hopwatch/hopwatch/internal/wire"
	"github.com/hopwatch/hopwatch/tracing"
)

var (
	prefixLists = sync.Pool{New: func() any { return new([]wire.Prefix) }}
	// prefixSeed makes prompts' hashes meaningless outside this process.
	prefixSeed = maphash.MakeSeed()
)

// hashPrompt hashes the prompt's beginnings, apart for each workload. They are released with the body.
func (x *exchange) hashPrompt() {
	x.prefixes = prefixLists.Get().(*[]wire.Prefix)
	*x.prefixes = (*x.prefixes)[:0]
	if x.endpoint.Generates {
		*x.prefixes = x.fields.AppendPrefixes(*x.prefixes, x.body.B, maphash.String(prefixSeed, x.caller.Workload.Name))
	}
}

// recallPrompt says how much of a prompt's beginning was seen lately, and remembers all of it.
func recallPrompt(seen *recall.Table, prefixes []wire.Prefix, now recall.Moment) (p tracing.Prefix) {
	for _, prefix := range prefixes {
		p.Bytes = int64(prefix.Length)
		if _, known := seen.Get(prefix.Hash, now); known {
			p.SeenBytes = p.Bytes
		}
		seen.Put(prefix.Hash, now, 0)
	}
	return p
}
