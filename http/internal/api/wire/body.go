package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// Limits on a request body.
const (
	MaxBodyBytes = 64 << 20
	// MaxBodyValues bounds memory, which a body of one-digit numbers would
	// otherwise multiply by fifty.
	MaxBodyValues = 2_000_000
)

// OpenAccount has the budget count all that the request keeps, for as long as its context
// lasts. [Exchange.ReadBody] does so itself.
func (x *Exchange) OpenAccount(request *http.Request, shared *budget.Budget) error {
	ctx, closeAccount := shared.Open(x.Context)
	context.AfterFunc(x.Context, closeAccount)
	x.Context = ctx
	x.budget = shared
	return x.Keep(exchangeBytes + headerBytes(request.Header))
}

// ReadBody reads a request's JSON object, whatever its Content-Type says. The
// request then has a turn, with memory to work on the body, until ReleaseBody or
// DiscardBody, which must follow even an error.
func (x *Exchange) ReadBody(request *http.Request, shared *budget.Budget) error {
	if err := checkHeaders(request); err != nil {
		return err
	}
	if err := x.OpenAccount(request, shared); err != nil {
		return err
	}
	received, err := budget.Receive(x.Context, io.LimitReader(request.Body, MaxBodyBytes+1), int(request.ContentLength))
	defer received.Release()
	if err != nil {
		return unreadable(err)
	}
	if received.Len() > MaxBodyBytes {
		return errBodyTooLarge
	}
	size, values, err := weigh(x.Context, received)
	if err != nil {
		return err
	}
	if err := x.beginTurn(size, values); err != nil {
		return err
	}
	data := received.Bytes()
	received.Release()
	if x.Body, err = parseBody(x.Working(), data); err != nil {
		return err
	}
	x.Body.body.exchange = x
	return budget.Yield(x.Working())
}

// ReleaseBody forgets a body that has been read, and ends the turn. It may be called again.
func (x *Exchange) ReleaseBody() {
	x.reportWarnings()
	x.DiscardBody()
}

// DiscardBody is [Exchange.ReleaseBody] for a handler that may have stopped half way,
// so it warns of nothing.
func (x *Exchange) DiscardBody() {
	x.Body = nil
	x.endTurn()
}

var errBodyTooLarge = Errorf(http.StatusRequestEntityTooLarge, "",
	"the request body is over the limit of %d MiB; send less, or give images as URLs", MaxBodyBytes>>20)

func checkHeaders(request *http.Request) error {
	if request.ContentLength > MaxBodyBytes {
		return errBodyTooLarge
	}
	if encoding := request.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return Errorf(http.StatusUnsupportedMediaType, "", "Content-Encoding %.40q is not supported; send the body uncompressed", encoding)
	}
	return nil
}

func unreadable(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Errorf(http.StatusRequestTimeout, "", "the request body stopped arriving; send all of it without pausing")
	}
	return budget.Blame(err, malformed("", "the request body could not be read: %v", err))
}

// parseBody returns the root of a JSON object.
func parseBody(ctx context.Context, data []byte) (*Field, error) {
	// Windows PowerShell saves files as UTF-16 with a byte-order mark.
	if bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || bytes.HasPrefix(data, []byte{0xFE, 0xFF}) {
		if converted, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err == nil {
			data = converted
		}
	}
	if !utf8.Valid(data) {
		at := firstInvalidByte(data)
		return nil, malformed("", "the request body is not valid UTF-8: byte %d is 0x%02X; save or send it as UTF-8", at+1, data[at])
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, malformed("", "the request body is empty; send a JSON object")
	}
	root := Root(jsonvalue.Value{})
	value, err := root.parse(ctx, data)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, malformed("", "the request body is not valid JSON: %v, at byte %d; correct it there", err, syntax.Offset)
	}
	if err != nil {
		return nil, budget.Blame(err, malformed("", "the request body is refused: %v", err))
	}
	if value.Kind() != jsonvalue.Object {
		return nil, malformed("", "the request body must be a JSON object, not %s", describe(value))
	}
	root.value = value
	return root, nil
}

// firstInvalidByte returns where data stops being UTF-8.
func firstInvalidByte(data []byte) (at int) {
	for {
		char, size := utf8.DecodeRune(data[at:])
		if char == utf8.RuneError && size <= 1 {
			return at
		}
		at += size
	}
}

// ParseText parses the JSON in a string. Its values count towards the body's limit.
func (f *Field) ParseText() (jsonvalue.Value, error) {
	ctx := context.Background()
	if f.body.exchange != nil {
		ctx = f.body.exchange.Working()
	}
	return f.parse(ctx, []byte(f.Text()))
}

func (f *Field) parse(ctx context.Context, data []byte) (jsonvalue.Value, error) {
	f.body.values += countValues(data)
	if f.body.values > MaxBodyValues {
		tooMany := Invalid("", "the JSON holds more than the limit of %d values; send fewer", MaxBodyValues)
		f.record(tooMany)
		return jsonvalue.Value{}, tooMany
	}
	return jsonvalue.ParseContext(ctx, data)
}

// countValues counts what precedes each value: an opening bracket or a comma.
func countValues(data []byte) (count int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch char := data[i]; {
		case char == '"':
			inString = !inString
		case char == '\\':
			i++
		case !inString && (char == ',' || char == '[' || char == '{'):
			count++
		}
	}
	return count
}
