package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"troupe/http/internal/budget"
)

// pieceBytes is how much of a reply is made before it is sent.
const pieceBytes = 32 << 10

// Object, Map, List, Numbers and Text are JSON that is written as it is made, so that
// a reply takes little memory however long it is. They may nest in each other, but
// not in a struct. Any other value goes to encoding/json whole.
type (
	// Object has its parts' members, in order. A part is a [Member] or a struct.
	Object []any
	// Map has its members in order, under keys that may be any text.
	Map []Member
	// List has Len items. Item is called once for each, in order.
	List struct {
		Len  int
		Item func(index int) any
	}
	// Numbers is a list of numbers, or null if it is nil.
	Numbers []int32
	// Text is its strings, joined.
	Text []string
)

// Member is one key of an [Object] or a [Map], and its value.
type Member struct {
	// In an Object, Key needs no escapes.
	Key   string
	Value any
}

// Key returns a member.
func Key(key string, value any) Member { return Member{Key: key, Value: value} }

// Items returns a list of the given values.
func Items(values ...any) List {
	return List{Len: len(values), Item: func(index int) any { return values[index] }}
}

// encoder writes JSON in pieces. It makes each piece but the first in a turn,
// and has no core while it sends one.
type encoder struct {
	ctx context.Context
	// send takes a full piece.
	send func([]byte) error
	// piece is what has been made and not sent, and plain appends to it.
	piece bytes.Buffer
	plain *json.Encoder
	// turn is nil while the first piece is made.
	turn *budget.Turn
	// err is why nothing more is made or sent.
	err error
}

func newEncoder(ctx context.Context, send func([]byte) error) *encoder {
	e := &encoder{ctx: ctx, send: send}
	e.plain = json.NewEncoder(&e.piece)
	e.plain.SetEscapeHTML(false)
	return e
}

// encode writes value. Its end stays in the piece, for flush.
func (e *encoder) encode(value any) {
	defer e.endTurn()
	e.value(value)
}

// flush sends the piece.
func (e *encoder) flush() {
	if e.err == nil {
		e.err = gone(e.send(e.piece.Bytes()))
	}
	e.piece.Reset()
	if e.piece.Cap() > 2*pieceBytes {
		e.piece = bytes.Buffer{}
	}
}

// sendIfFull reports whether to go on.
func (e *encoder) sendIfFull() bool {
	if e.piece.Len() >= pieceBytes {
		e.endTurn()
		e.flush()
		if e.err == nil {
			turn, err := budget.Begin(e.ctx, 0)
			e.turn = turn
			e.err = gone(err)
		}
	}
	return e.err == nil
}

func (e *encoder) endTurn() {
	if e.turn != nil {
		e.turn.End()
		e.turn = nil
	}
}

func (e *encoder) value(value any) {
	switch value := value.(type) {
	case Object:
		e.object(value)
	case Map:
		e.members(value)
	case List:
		e.list(value)
	case Numbers:
		e.numbers(value)
	case Text:
		e.text(value)
	default:
		e.whole(value)
	}
}

func (e *encoder) whole(value any) {
	if err := e.plain.Encode(value); err != nil {
		panic(err) // Our own types always encode.
	}
	e.piece.Truncate(e.piece.Len() - len("\n"))
}

// inside writes lead and then value without its brackets or quotes. If that
// leaves nothing of value, it writes nothing and returns false.
func (e *encoder) inside(lead string, value any) bool {
	before := e.piece.Len()
	e.piece.WriteString(lead)
	start := e.piece.Len()
	e.whole(value)
	written := e.piece.Bytes()[start:]
	length := copy(written, written[1:len(written)-1])
	if length == 0 {
		e.piece.Truncate(before)
		return false
	}
	e.piece.Truncate(start + length)
	return true
}

func (e *encoder) object(parts Object) {
	e.piece.WriteByte('{')
	comma := ""
	for _, part := range parts {
		if member, ok := part.(Member); ok {
			e.piece.WriteString(comma + `"` + member.Key + `":`)
			e.value(member.Value)
			comma = ","
		} else if e.inside(comma, part) {
			comma = ","
		}
	}
	e.piece.WriteByte('}')
}

func (e *encoder) members(members Map) {
	e.piece.WriteByte('{')
	for i := 0; i < len(members) && e.sendIfFull(); i++ {
		if i > 0 {
			e.piece.WriteByte(',')
		}
		e.whole(members[i].Key)
		e.piece.WriteByte(':')
		e.value(members[i].Value)
	}
	e.piece.WriteByte('}')
}

func (e *encoder) list(list List) {
	e.piece.WriteByte('[')
	for i := 0; i < list.Len && e.sendIfFull(); i++ {
		if i > 0 {
			e.piece.WriteByte(',')
		}
		e.value(list.Item(i))
	}
	e.piece.WriteByte(']')
}

func (e *encoder) numbers(numbers []int32) {
	if numbers == nil {
		e.piece.WriteString("null")
		return
	}
	e.piece.WriteByte('[')
	comma := ""
	for some := range slices.Chunk(numbers, 1024) {
		if !e.sendIfFull() {
			return
		}
		e.inside(comma, some)
		comma = ","
	}
	e.piece.WriteByte(']')
}

func (e *encoder) text(texts Text) {
	const stretchBytes = 4 << 10
	e.piece.WriteByte('"')
	for _, text := range texts {
		for text != "" && e.sendIfFull() {
			end := min(len(text), stretchBytes)
			for limit := min(len(text), end+utf8.UTFMax); end < limit && !utf8.RuneStart(text[end]); {
				end++
			}
			e.inside("", text[:end])
			text = text[end:]
		}
	}
	e.piece.WriteByte('"')
}
