package history

import (
	"encoding/binary"
	"errors"
	"strings"
)

// A stored cell is unsigned varints: the format; the number of totals, and each;
// the number of sketches, and for each its first bin, its number of bins and
// their counts. A reader skips the totals and sketches that it does not know.
const cellFormat = 1

var errBadCell = errors.New("a history cell is damaged, or of a newer format")

// field names one replica's cell of a series. No name holds a NUL.
func field(replica string, k Key) string {
	return strings.Join([]string{replica, k.Team, k.Workload, k.KeyID, k.Model, k.Upstream}, "\x00")
}

func keyOfField(field string) (k Key) {
	_, rest, _ := strings.Cut(field, "\x00")
	for _, part := range [...]*string{&k.Team, &k.Workload, &k.KeyID, &k.Model, &k.Upstream} {
		*part, rest, _ = strings.Cut(rest, "\x00")
	}
	return k
}

func (s *Stats) encode() []byte {
	counts, sketches := s.counts(), s.sketches()
	out := append(make([]byte, 0, 128), cellFormat, byte(len(counts)))
	for _, count := range counts {
		out = binary.AppendUvarint(out, uint64(*count))
	}
	out = append(out, byte(len(sketches)))
	for _, sketch := range sketches {
		out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(sketch.first)), uint64(len(sketch.counts)))
		for _, count := range sketch.counts {
			out = binary.AppendUvarint(out, uint64(count))
		}
	}
	return out
}

type cellReader struct {
	rest   []byte
	failed bool
}

func (r *cellReader) next() int64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		n := r.rest[0]
		r.rest = r.rest[1:]
		return int64(n)
	}
	n, size := binary.Uvarint(r.rest)
	r.rest, r.failed = r.rest[max(size, 0):], r.failed || size <= 0
	return int64(n)
}

// mergeEncoded adds a stored cell to s, with or without its sketches.
func (s *Stats) mergeEncoded(cell []byte, latency bool) error {
	r, counts := cellReader{rest: cell}, s.counts()
	if r.next() != cellFormat {
		return errBadCell
	}
	for i, stored := 0, int(r.next()); i < stored && !r.failed; i++ {
		if n := r.next(); i < len(counts) {
			*counts[i] += n
		}
	}
	if sketches := s.sketches(); latency {
		for _, sketch := range sketches[:min(uint64(r.next()), uint64(len(sketches)))] {
			r.mergeSketch(sketch)
		}
	}
	if r.failed {
		return errBadCell
	}
	return nil
}

func (r *cellReader) mergeSketch(into *Sketch) {
	first, bins := uint64(r.next()), uint64(r.next())
	if r.failed = r.failed || first > maxBin || bins > maxBin+1-first; r.failed || bins == 0 {
		return
	}
	into.cover(int(first), int(first+bins))
	for i, counts := 0, into.counts[int(first)-into.first:]; i < int(bins); i++ {
		counts[i] += r.next()
	}
}
