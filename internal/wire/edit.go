package wire

import (
	"bytes"
	"unsafe"
)

// Edits are the changes that an attempt makes to a request's body.
type Edits struct {
	Model    string // the upstream's name for the model; "" keeps the caller's
	AskUsage bool   // set stream_options.include_usage on a chat or completions stream
}

type span struct{ start, end int }

// splice puts text in place of a span of the body, which may be empty.
type splice struct {
	span
	text []byte
}

var (
	quote         = []byte(`"`)
	modelInPlace  = quote
	modelMember   = []byte(`,"model":"`)
	usageInPlace  = []byte(`true`)
	usageForNull  = []byte(`{"include_usage":true}`)
	usageMember   = []byte(`,"include_usage":true`)
	optionsMember = []byte(`,"stream_options":{"include_usage":true}`)
)

// lastMember adds a member before an object's closing brace. Its leading comma
// is left out if the object is empty.
func lastMember(body []byte, brace span, member []byte) splice {
	if bytes.HasSuffix(bytes.TrimSpace(body[:brace.start]), []byte("{")) {
		member = member[1:]
	}
	return splice{brace, member}
}

// AppendEdited appends the edited body, as slices of the body that r inspected
// with insertions between them. The pieces must not be written to.
func (r *Request) AppendEdited(pieces [][]byte, body []byte, e Edits) [][]byte {
	rename := e.Model != "" && e.Model != r.Model
	if rename && r.form {
		return append(pieces, body[:r.rename.start], r.rename.text, bytesOf(e.Model), body[r.rename.end:])
	}
	ask := e.AskUsage && r.Stream && !r.WantsUsage && r.askUsage.text != nil
	done := 0
	if ask && (!rename || r.askUsage.start < r.rename.start) {
		pieces = append(pieces, body[:r.askUsage.start], r.askUsage.text)
		done, ask = r.askUsage.end, false
	}
	if rename {
		pieces = append(pieces, body[done:r.rename.start], r.rename.text, escaped(e.Model), quote)
		done = r.rename.end
	}
	if ask {
		pieces = append(pieces, body[done:r.askUsage.start], r.askUsage.text)
		done = r.askUsage.end
	}
	return append(pieces, body[done:])
}

// escaped returns the inside of a JSON string: name's own memory, if it can.
func escaped(name string) []byte {
	for i := range len(name) {
		if c := name[i]; c < ' ' || c == '"' || c == '\\' {
			quoted := appendQuoted(nil, name)
			return quoted[1 : len(quoted)-1]
		}
	}
	return bytesOf(name)
}

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }
