package history

import (
	"encoding/binary"
	"errors"
	"strings"
)

// A stored cell is unsigned varints: the format; the number of totals, and each;
// the number of sketches, and for each its first bin, its number of bins and
// their counts, where a 0 is followed by how many more empty bins to skip. A reader skips the totals and sketches that it does not know.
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
		out = appendCounts(out, sketch.counts)
	}
	return out
}

func appendCounts(out []byte, counts []int64) []byte {
	for i := 0; i < len(counts); i++ {
		if out = binary.AppendUvarint(out, uint64(counts[i])); counts[i] > 0 {
			continue
		}
		first := i
		for i+1 < len(counts) && counts[i+1] == 0 {
			i++
		}
		out = binary.AppendUvarint(out, uint64(i-first))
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

// mergeEncoded adds a stored cell to s, with as many of its first sketches as are wanted.
func (s *Stats) mergeEncoded(cell []byte, wanted int) error {
	r, counts := cellReader{rest: cell}, s.counts()
	if r.next() != cellFormat {
		return errBadCell
	}
	for i, stored := 0, int(r.next()); i < stored && !r.failed; i++ {
		if n := r.next(); i < len(counts) {
			*counts[i] += n
		}
	}
	if sketches := s.sketches(); wanted > 0 {
		for _, sketch := range sketches[:min(uint64(r.next()), uint64(wanted))] {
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
	counts, rest := into.counts[int(first)-into.first:][:bins], r.rest
	for i := 0; i < len(counts) && !r.failed; i++ {
		switch { // Nearly every number is one byte.
		case len(rest) > 0 && rest[0]-1 < 0x7f:
			counts[i], rest = counts[i]+int64(rest[0]), rest[1:]
		case len(rest) > 1 && rest[0] == 0 && rest[1] < 0x80:
			i, rest = i+int(rest[1]), rest[2:]
		default:
			r.rest = rest
			if count := r.next(); count == 0 {
				i += int(min(uint64(r.next()), maxBin))
			} else {
				counts[i] += count
			}
			rest = r.rest
		}
	}
	r.rest = rest
}
