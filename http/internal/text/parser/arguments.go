package parser

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

// arguments turns the text after a call's opening brace into compact JSON. It
// takes Gemma's syntax, JSON and most mixtures, and whatever it is fed, what it
// has returned by the end is one valid object.
//
// A string that must stay a string goes out as it comes. Any other scalar waits
// for its end, since its type depends on all of it.
type arguments struct {
	quote string
	// unread is input that is too short to tell a quote or an escape.
	unread string
	ended  bool
	out    []byte

	// open has the unclosed objects and arrays, innermost last.
	open []container
	// state reads some of unread. It returns false if it needs more.
	state func() bool
	// word is the key or scalar so far, and schema describes the next value.
	word   strings.Builder
	schema schema
	// closer ends the open string; isKey and streams say what becomes of it.
	closer         string
	isKey, streams bool
	// brackets are the closing ones, with any white space, that the open string ends in.
	// They are held, since they are the call's own if the string is never closed.
	brackets strings.Builder
	// rest is the input after the arguments' end.
	rest strings.Builder
}

type container struct {
	closer byte
	schema schema
	items  int
}

func newArguments(quote string, parameters jsonvalue.Value) *arguments {
	a := &arguments{quote: quote, schema: newSchema(parameters)}
	a.push('{', '}')
	return a
}

// read takes whole characters, and returns the JSON that they settle.
func (a *arguments) read(text string) string {
	a.unread += text
	for a.unread != "" && len(a.open) > 0 {
		if !a.state() {
			break
		}
	}
	if len(a.open) == 0 {
		a.rest.WriteString(a.unread)
		a.unread = ""
	}
	out := string(a.out)
	a.out = a.out[:0]
	return out
}

// end closes whatever is open. Unless the output was cut, the model took the call for
// complete, and tail is what it would have written after the arguments.
func (a *arguments) end(cut bool, tail string) string {
	a.ended = true
	var out strings.Builder
	out.WriteString(a.read(""))
	if !cut {
		a.dropOwnBrackets(tail)
	}
	for len(a.open) > 0 {
		closer := a.closer
		if closer == "" {
			closer = string(a.top().closer)
		}
		out.WriteString(a.read(closer))
	}
	return out.String()
}

func (a *arguments) top() *container { return &a.open[len(a.open)-1] }

func (a *arguments) push(opener, closer byte) {
	a.out = append(a.out, opener)
	a.open = append(a.open, container{closer: closer, schema: a.schema})
	a.state = a.betweenItems
}

func (a *arguments) peek() rune {
	char, _ := utf8.DecodeRuneInString(a.unread)
	return char
}

func (a *arguments) take() string {
	_, size := utf8.DecodeRuneInString(a.unread)
	char := a.unread[:size]
	a.unread = a.unread[size:]
	return char
}

// undecided reports whether more input could turn unread into text.
func (a *arguments) undecided(text string) bool {
	return !a.ended && len(a.unread) < len(text) && strings.HasPrefix(text, a.unread)
}

func (a *arguments) betweenItems() bool {
	switch char := a.peek(); {
	case unicode.IsSpace(char) || char == ',':
		a.take()
	case char == '}' || char == ']':
		a.take()
		a.out = append(a.out, a.top().closer)
		a.open = a.open[:len(a.open)-1]
	case a.top().closer == ']':
		a.schema = a.top().schema.item(a.top().items)
		a.startItem()
		a.state = a.beforeValue
	case a.undecided(a.quote):
		return false
	case !a.openString(true):
		a.state = a.inBareKey
	}
	return true
}

func (a *arguments) startItem() {
	if a.top().items > 0 {
		a.out = append(a.out, ',')
	}
	a.top().items++
}

func (a *arguments) inBareKey() bool {
	switch char := a.peek(); {
	case (char == ':' || char == '=') && !a.top().schema.continuesKey(a.word.String(), char):
		a.take()
		fallthrough
	case char == '}':
		a.endKey(strings.TrimSpace(a.word.String()))
		a.state = a.beforeValue
	default:
		a.word.WriteString(a.take())
	}
	return true
}

func (a *arguments) afterQuotedKey() bool {
	switch char := a.peek(); {
	case unicode.IsSpace(char):
		a.take()
	case char == ':' || char == '=':
		a.take()
		fallthrough
	default:
		a.state = a.beforeValue
	}
	return true
}

func (a *arguments) endKey(key string) {
	a.startItem()
	a.out = append(jsonvalue.AppendQuoted(a.out, key), ':')
	a.schema = a.top().schema.property(key)
	a.word.Reset()
}

func (a *arguments) beforeValue() bool {
	switch char := a.peek(); {
	case unicode.IsSpace(char):
		a.take()
	case char == '{':
		a.take()
		a.push('{', '}')
	case char == '[':
		a.take()
		a.push('[', ']')
	case a.undecided(a.quote):
		return false
	case !a.openString(false):
		a.state = a.inBareValue
	}
	return true
}

func (a *arguments) inBareValue() bool {
	if char := a.peek(); char != ',' && char != '}' && char != ']' {
		a.word.WriteString(a.take())
		return true
	}
	a.endScalar(a.schema.bare(strings.TrimSpace(a.word.String())))
	return true
}

func (a *arguments) endScalar(value jsonvalue.Value) {
	a.out = append(a.out, value.String()...)
	a.word.Reset()
	a.state = a.betweenItems
}
