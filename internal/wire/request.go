package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxModelBytes = 256

	// Larger values are read as these, so that their product cannot overflow.
	maxTokensCeiling = 1 << 31
	choicesCeiling   = 1 << 20
)

// Request is what the gateway needs to know of a request's body.
type Request struct {
	Model        string // empty only where the endpoint's model is optional
	Stream       bool
	MaxTokens    int64 // 0 if absent, null or negative (llama.cpp's "no limit")
	Choices      int64 // n, at least 1
	WantsUsage   bool  // stream_options.include_usage
	PromptTokens int64 // an estimate
	// PreviousResponse is previous_response_id, and Unstored is true if store is false.
	PreviousResponse string
	Unstored         bool

	rename   splice // where another model's name goes
	askUsage splice // what turns include_usage on
	maxima   [2]maximum
	caps     []splice
	layout   promptLayout
	form     bool // the body is multipart, not JSON
}

// RequestError says why a body was refused. It never quotes the body.
type RequestError struct {
	Message string
	Param   string // the member at fault, if it is one
}

func (e *RequestError) Error() string { return e.Message }

// option is a member of a request that policy reads.
type option uint8

const (
	optionNone option = iota
	optionModel
	optionStream
	optionStreamOptions
	optionIncludeUsage
	optionChoices
	optionMaxTokens
	optionMaxCompletionTokens
	optionMaxOutputTokens
	optionPreviousResponse
	optionStore
)

var optionKeys = [...]string{
	optionModel:               "model",
	optionStream:              "stream",
	optionStreamOptions:       "stream_options",
	optionIncludeUsage:        "include_usage",
	optionChoices:             "n",
	optionMaxTokens:           "max_tokens",
	optionMaxCompletionTokens: "max_completion_tokens",
	optionMaxOutputTokens:     "max_output_tokens",
	optionPreviousResponse:    "previous_response_id",
	optionStore:               "store",
}

var (
	apiOptions = [...][]option{
		Other:       {optionModel, optionStream},
		Chat:        {optionModel, optionStream, optionStreamOptions, optionChoices, optionMaxTokens, optionMaxCompletionTokens},
		Completions: {optionModel, optionStream, optionStreamOptions, optionChoices, optionMaxTokens},
		Responses:   {optionModel, optionStream, optionMaxOutputTokens, optionPreviousResponse, optionStore},
		Messages:    {optionModel, optionStream, optionMaxTokens},
		Embeddings:  {optionModel},
	}
	streamOptions = []option{optionIncludeUsage}
)

func (o option) refuse(problem string) error {
	param := optionKeys[o]
	if o == optionIncludeUsage {
		param = optionKeys[optionStreamOptions] + "." + param
	}
	return &RequestError{Message: "'" + param + "' " + problem + ".", Param: param}
}

// Inspect resets r and fills it from a JSON body. The error is a *RequestError.
//
// Parsers disagree on repeated keys, letter case and escapes, which could show
// policy one model and the upstream another, so a key that policy reads must
// appear at most once and in its plain spelling.
func (r *Request) Inspect(e *Endpoint, body []byte) error {
	*r = Request{Choices: 1}
	in := inspection{api: e.API}
	if err := in.walk(r, body); err != nil {
		return err
	}
	if r.Model == "" && !e.ModelOptional {
		return optionModel.refuse("is required: name the model to use")
	}
	r.PromptTokens = in.prompt.total.tokens()
	return nil
}

// inspection is one pass over a body.
type inspection struct {
	scanner         scanner
	prompt          promptMeter
	api             API
	seen            uint16 // a bit for each option
	inStreamOptions bool
}

func (in *inspection) has(o option) bool { return in.seen&(1<<o) != 0 }

func (in *inspection) walk(r *Request, body []byte) error {
	s := &in.scanner
	if s.next(body) != tokenObject {
		return notAnObject(body)
	}
	for t := s.next(body); t != tokenNone; t = s.next(body) {
		switch {
		case s.flawed:
			return invalidJSON("a string has a bad escape or an unescaped control character", s.end)
		case t == tokenScalar && !validScalar(body[s.start:s.end]):
			return invalidJSON("a value is not a string, number, true, false or null", s.end)
		case t == tokenClose:
			in.close(r, body)
			r.layout.closed(s)
		case t != tokenFragment:
			if err := in.value(r, t, body); err != nil {
				return err
			}
		}
	}
	return in.ending(len(body))
}

func (in *inspection) ending(size int) error {
	switch s := &in.scanner; {
	case s.complete():
		return nil
	case s.state == tooDeep:
		return &RequestError{Message: fmt.Sprintf("The request body nests more than %d levels deep.", maxDepth)}
	case s.state == broken:
		return invalidJSON("unexpected character", s.end)
	}
	return invalidJSON("it ends too soon", size)
}

func notAnObject(body []byte) error {
	if bytes.HasPrefix(body, []byte(byteOrderMark)) {
		return &RequestError{Message: "The request body starts with a byte order mark: send UTF-8 without one."}
	}
	return &RequestError{Message: "The request body must be a JSON object."}
}

func invalidJSON(cause string, offset int) error {
	return &RequestError{Message: fmt.Sprintf("The request body is not valid JSON: %s, near byte %d.", cause, offset)}
}

func (in *inspection) value(r *Request, t token, body []byte) error {
	s := &in.scanner
	var candidates []option
	switch depth := s.parentDepth(t); {
	case depth == 1:
		candidates = apiOptions[in.api]
	case depth == 2 && in.inStreamOptions:
		candidates = streamOptions
	}
	key := s.key(body)
	o := findOption(candidates, key)
	switch {
	case o == optionNone:
		if s.parentDepth(t) == 1 {
			r.layout.member(s, t, key)
		} else if s.depth == 3 && t == tokenString && string(key) == "role" {
			r.layout.role(body[s.start:s.end])
		}
		in.prompt.add(s, t, key, body)
		return nil
	case string(key) != optionKeys[o]:
		return o.refuse("must be spelled exactly so, in lower case and without escapes")
	case in.has(o):
		return o.refuse("appears more than once")
	}
	in.seen |= 1 << o
	value := span{s.start, s.end}
	if t == tokenString {
		value = span{s.start - 1, s.end + 1}
	}
	in.inStreamOptions = in.inStreamOptions || o == optionStreamOptions && t == tokenObject
	return r.set(o, value, body[value.start:value.end])
}

// findOption returns the candidate that any parser might take a key for.
func findOption(candidates []option, key []byte) option {
	if len(candidates) == 0 {
		return optionNone
	}
	if len(key) < maxModelBytes && bytes.IndexByte(key, '\\') >= 0 {
		key = []byte(unescape(key))
	}
	for _, o := range candidates {
		if mayFoldTo(key, optionKeys[o]) && bytes.EqualFold(key, []byte(optionKeys[o])) {
			return o
		}
	}
	return optionNone
}

// mayFoldTo rules out most keys by their ends. Some letters beyond ASCII fold to ones within it.
func mayFoldTo(key []byte, name string) bool {
	alike := func(c, lower byte) bool { return c|0x20 == lower || c >= utf8.RuneSelf }
	return len(key) >= len(name) && alike(key[0], name[0]) && alike(key[len(key)-1], name[len(name)-1])
}

// unescape decodes the inside of a string that the scanner found flawless.
func unescape(text []byte) string {
	if bytes.IndexByte(text, '\\') < 0 {
		return string(text)
	}
	var decoded string
	if json.Unmarshal([]byte(`"`+string(text)+`"`), &decoded) != nil {
		return ""
	}
	return decoded
}

// set reads an option's value: raw is all of it, or the bracket that opens it.
func (r *Request) set(o option, at span, raw []byte) (err error) {
	var count int64
	switch o {
	case optionModel:
		r.rename = splice{at, modelInPlace}
		r.Model, err = readModel(raw)
	case optionStream:
		r.Stream, err = readBool(o, raw)
	case optionStreamOptions:
		r.askUsage = splice{at, usageForNull}
		if raw[0] != '{' && raw[0] != 'n' {
			err = o.refuse("must be an object")
		}
	case optionIncludeUsage:
		r.askUsage = splice{at, usageInPlace}
		r.WantsUsage, err = readBool(o, raw)
	case optionChoices:
		count, err = readCount(o, raw, choicesCeiling)
		r.Choices = max(1, count)
	case optionPreviousResponse:
		if raw[0] == '"' {
			r.PreviousResponse = unescape(raw[1 : len(raw)-1])
		} else if raw[0] != 'n' {
			err = o.refuse("must be a string")
		}
	case optionStore:
		r.Unstored = raw[0] == 'f'
	default:
		count, err = readCount(o, raw, maxTokensCeiling)
		r.MaxTokens = max(r.MaxTokens, count)
		r.maxima[min(r.maxima[0].end, 1)] = maximum{at, count}
	}
	return err
}

// close notes where members that an object lacks would be added.
func (in *inspection) close(r *Request, body []byte) {
	s := &in.scanner
	at := span{s.start, s.start}
	switch {
	case s.depth == 1 && in.inStreamOptions:
		in.inStreamOptions = false
		if !in.has(optionIncludeUsage) {
			r.askUsage = lastMember(body, at, usageMember)
		}
	case s.depth == 0:
		if !in.has(optionModel) {
			r.rename = lastMember(body, at, modelMember)
		}
		if !in.has(optionStreamOptions) && (in.api == Chat || in.api == Completions) {
			r.askUsage = lastMember(body, at, optionsMember)
		}
	}
}

func readModel(raw []byte) (string, error) {
	const longestEscape = len(`\u0000`)
	switch {
	case raw[0] == 'n':
		return "", nil
	case raw[0] != '"':
		return "", optionModel.refuse("must be a string")
	}
	var model string
	if len(raw)-2 <= maxModelBytes*longestEscape {
		model = unescape(raw[1 : len(raw)-1])
	}
	return checkModel(model)
}

func checkModel(model string) (string, error) {
	switch {
	case model == "" || len(model) > maxModelBytes:
		return "", optionModel.refuse(fmt.Sprintf("must be 1 to %d bytes long", maxModelBytes))
	case strings.ContainsFunc(model, unprintable):
		return "", optionModel.refuse("must be UTF-8 text with no control characters")
	}
	return model, nil
}

func unprintable(c rune) bool { return c == utf8.RuneError || unicode.IsControl(c) }

func readBool(o option, raw []byte) (bool, error) {
	if raw[0] != 't' && raw[0] != 'f' && raw[0] != 'n' {
		return false, o.refuse("must be true or false")
	}
	return raw[0] == 't', nil
}

// readCount refuses a quoted number, which some engines would obey.
func readCount(o option, raw []byte, ceiling float64) (int64, error) {
	if raw[0] == 'n' || raw[0] == '-' {
		return 0, nil
	}
	amount, ok := parseAmount(raw)
	if !ok {
		return 0, o.refuse("must be a number")
	}
	return int64(math.Ceil(min(amount, ceiling))), nil
}
