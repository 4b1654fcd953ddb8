package testenv

import (
	"encoding/binary"
	"math"
)

// Codes of GGUF version 3: https://github.com/ggml-org/ggml/blob/master/docs/gguf.md
const (
	ggufVersion       = 3
	ggufAlignment     = 32
	ggufTensorFloat32 = 0

	ggufUint32  = 4
	ggufInt32   = 5
	ggufFloat32 = 6
	ggufString  = 8
	ggufArray   = 9
)

// ggufSection is a run of little-endian values.
type ggufSection []byte

func (s *ggufSection) uint32(n int) { *s = binary.LittleEndian.AppendUint32(*s, uint32(n)) }
func (s *ggufSection) uint64(n int) { *s = binary.LittleEndian.AppendUint64(*s, uint64(n)) }

func (s *ggufSection) float32(f float32) {
	*s = binary.LittleEndian.AppendUint32(*s, math.Float32bits(f))
}

func (s *ggufSection) string(text string) {
	s.uint64(len(text))
	*s = append(*s, text...)
}

func (s *ggufSection) align() {
	for len(*s)%ggufAlignment != 0 {
		*s = append(*s, 0)
	}
}

// ggufFile collects a model's metadata and tensors.
type ggufFile struct {
	keys, tensors            int
	metadata, index, weights ggufSection
}

// key starts a metadata entry, and returns the section to which its value goes.
func (f *ggufFile) key(name string, kind int) *ggufSection {
	f.keys++
	f.metadata.string(name)
	f.metadata.uint32(kind)
	return &f.metadata
}

// array starts a metadata entry whose length values follow.
func (f *ggufFile) array(name string, kind, length int) *ggufSection {
	values := f.key(name, ggufArray)
	values.uint32(kind)
	values.uint64(length)
	return values
}

// tensor adds weights. The first dimension of shape is the length of a row.
func (f *ggufFile) tensor(name string, weight func(row, column int) float32, shape ...int) {
	f.tensors++
	f.index.string(name + ".weight")
	f.index.uint32(len(shape))
	size := 1
	for _, dimension := range shape {
		f.index.uint64(dimension)
		size *= dimension
	}
	f.index.uint32(ggufTensorFloat32)
	f.index.uint64(len(f.weights))
	for i := range size {
		f.weights.float32(weight(i/shape[0], i%shape[0]))
	}
	f.weights.align()
}

func (f *ggufFile) bytes() []byte {
	file := ggufSection("GGUF")
	file.uint32(ggufVersion)
	file.uint64(f.tensors)
	file.uint64(f.keys)
	file = append(append(file, f.metadata...), f.index...)
	file.align()
	return append(file, f.weights...)
}
