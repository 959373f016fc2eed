package wire

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// Field is one value of a body and its place there. Reading it as the wrong type
// gives a harmless result and records an error, so a handler reads all its
// fields and then checks Err once. The first error is kept.
type Field struct {
	value jsonvalue.Value
	// A field is the member key of its parent or, if that is a list, its item
	// index.
	parent *Field
	key    string
	index  int
	body   *body
	// place records what is read from the field. It is nil where that is not wanted.
	place *place
}

// body is what all the fields of one body share.
type body struct {
	// first is the first error, or nil.
	first *Error
	// values counts those parsed so far, the ones inside strings included.
	values int
	// exchange is whose turn the body is read in, or nil.
	exchange *Exchange
	// visited counts the items and members that have been read.
	visited int
	// warnings has each one once.
	warnings []Warning
}

// visit lets other requests have the core while a long list is read.
func (b *body) visit() {
	b.visited++
	if b.visited%1024 == 0 && b.exchange != nil {
		_ = budget.Yield(b.exchange.Working()) // The next step finds that the client has left.
	}
}

// Root returns value as a body.
func Root(value jsonvalue.Value) *Field {
	return &Field{value: value, body: &body{}, place: &place{}}
}

// Replaced returns a field that has f's path and another value, which the client did not
// send in this body. What is left unread of that is not logged.
func (f *Field) Replaced(value jsonvalue.Value) *Field {
	return &Field{value: value, parent: f.parent, key: f.key, index: f.index, body: f.body}
}

// Err returns the first error of the whole body.
func (f *Field) Err() error {
	if f.body.first == nil {
		return nil
	}
	return f.body.first
}

func (f *Field) record(err *Error) {
	if f.body.first == nil {
		f.body.first = err
	}
}

// Path returns the field's place, such as messages[2].role.
func (f *Field) Path() string {
	switch {
	case f.parent == nil || f.parent.parent == nil:
		return f.key
	case f.parent.Is(jsonvalue.Array):
		return fmt.Sprintf("%s[%d]", f.parent.Path(), f.index)
	}
	return fmt.Sprintf("%s.%.60s", f.parent.Path(), f.key)
}

// Param returns the top-level field that f is part of.
func (f *Field) Param() string {
	if f.parent == nil || f.parent.parent == nil {
		return f.key
	}
	return f.parent.Param()
}

// Fail records a bad value. The message continues a sentence that starts with
// the field's path.
func (f *Field) Fail(format string, args ...any) {
	if f.body.first == nil {
		f.body.first = Invalid(f.Param(), "%s %s", f.Path(), fmt.Sprintf(format, args...)).about(f, format)
	}
}

// Want records that the field has the wrong type.
func (f *Field) Want(what string) {
	if f.body.first == nil {
		f.body.first = malformed(f.Param(), "%s must be %s, not %s", f.Path(), what, describe(f.value)).about(f, "must be "+what)
	}
}

func describe(value jsonvalue.Value) string {
	switch value.Kind() {
	case jsonvalue.String:
		return fmt.Sprintf("the string %.40q", value.Text())
	case jsonvalue.Array:
		return "a list"
	case jsonvalue.Object:
		return "an object"
	}
	return fmt.Sprintf("%.40s", value)
}

// Value returns the field as it was sent.
func (f *Field) Value() jsonvalue.Value { return f.value }

// Is reports whether the field has the given type.
func (f *Field) Is(kind jsonvalue.Kind) bool { return f.value.Kind() == kind }

// Set reports whether the field is present and not null.
func (f *Field) Set() bool { return !f.value.IsNull() }

// Required records an error unless the field is set.
func (f *Field) Required() *Field {
	if !f.Set() && f.body.first == nil {
		f.body.first = malformed(f.Param(), "%s is required; add it to the request", f.Path()).about(f, "is required")
	}
	return f
}

// Or returns f if it is set, and otherwise other.
func (f *Field) Or(other *Field) *Field {
	if f.Set() || !other.Set() {
		return f
	}
	return other
}

// expect reports whether the field has the given type. Unset is no error.
func (f *Field) expect(kind jsonvalue.Kind, what string) bool {
	if f.Set() && !f.Is(kind) {
		f.Want(what)
	}
	return f.Is(kind)
}

// Object returns an object, or null.
func (f *Field) Object() jsonvalue.Value {
	if !f.expect(jsonvalue.Object, "an object") {
		return jsonvalue.Value{}
	}
	return f.value
}

// Get returns a member of an object, which then counts as read.
func (f *Field) Get(key string) *Field {
	return &Field{value: f.Object().Get(key), parent: f, key: key, body: f.body, place: f.place.member(key)}
}

// Members yields the members of an object that has at most limit.
func (f *Field) Members(limit int) iter.Seq2[string, *Field] {
	return func(yield func(string, *Field) bool) {
		f.AcceptAll()
		members := f.Object().Members()
		f.bound(len(members), limit)
		for _, member := range members {
			f.body.visit()
			if f.Err() != nil || !yield(member.Key, &Field{value: member.Value, parent: f, key: member.Key, body: f.body}) {
				return
			}
		}
	}
}

// Items yields the items of a list that has at most limit.
func (f *Field) Items(limit int) iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		f.expect(jsonvalue.Array, "a list")
		f.bound(f.Len(), limit)
		for i, item := range f.value.Items() {
			f.body.visit()
			if f.Err() != nil || !yield(&Field{value: item, parent: f, index: i, body: f.body, place: f.place}) {
				return
			}
		}
	}
}

// Each yields fields of f's body as [Field.Items] does.
func (f *Field) Each(fields []*Field) iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		for _, field := range fields {
			f.body.visit()
			if f.Err() != nil || !yield(field) {
				return
			}
		}
	}
}

func (f *Field) bound(count, limit int) {
	if count > limit {
		f.Fail("has %d entries, over the limit of %d; send fewer", count, limit)
	}
}

// Len returns the length of a list.
func (f *Field) Len() int { return len(f.value.Items()) }

// NotEmpty records an error if the field is an empty list or string.
func (f *Field) NotEmpty() *Field {
	if f.Is(jsonvalue.Array) && f.Len() == 0 || f.Is(jsonvalue.String) && f.value.Text() == "" {
		f.Fail("must not be empty; give it a value")
	}
	return f
}

// Text returns a string, or "".
func (f *Field) Text() string {
	if !f.expect(jsonvalue.String, "a string") {
		return ""
	}
	return f.value.Text()
}

// ShortText returns a string of at most limit bytes, or "".
func (f *Field) ShortText(limit int) string {
	text := f.Text()
	if len(text) > limit {
		f.Fail("has %d bytes, over the limit of %d; shorten it", len(text), limit)
		return ""
	}
	return text
}

// OneOf returns one of the given strings. Unset gives the first.
func (f *Field) OneOf(choices ...string) string {
	if text := f.Text(); slices.Contains(choices, text) {
		return text
	}
	if f.Set() {
		f.Fail("must be one of %s, not %s", strings.Join(choices, ", "), describe(f.value))
	}
	return choices[0]
}

// scalar reads a number or boolean that was sent in quotes, as vLLM does.
func (f *Field) scalar() jsonvalue.Value {
	if text := f.value.Text(); f.Is(jsonvalue.String) && len(text) < 64 {
		if value, err := jsonvalue.Parse([]byte(text)); err == nil {
			return value
		}
	}
	return f.value
}

// Bool returns a boolean, which may be written 0 or 1.
func (f *Field) Bool(unset bool) bool {
	value := f.scalar()
	if value.Kind() == jsonvalue.Bool {
		return value.Bool()
	}
	if n, ok := value.Int(); ok && (n == 0 || n == 1) {
		return n == 1
	}
	if f.Set() {
		f.Want("true or false")
	}
	return unset
}

// Int returns a whole number from low to high.
func (f *Field) Int(unset, low, high int) int {
	n, ok := f.scalar().Int()
	switch {
	case !f.Set():
	case !ok:
		f.Want("a whole number below 2^63")
	case n < low && high == math.MaxInt:
		f.Fail("must be at least %d, not %d", low, n)
	case n < low || n > high:
		f.Fail("must be from %d to %d, not %d", low, high, n)
	default:
		return n
	}
	return unset
}

// Float returns a number from low to high.
func (f *Field) Float(unset, low, high float64) float64 {
	x, ok := f.scalar().Float()
	switch {
	case !f.Set():
	case !ok:
		f.Want("a finite number")
	case x < low || x > high:
		f.Fail("must be from %s to %s, not %v", strconv.FormatFloat(low, 'f', -1, 64), strconv.FormatFloat(high, 'f', -1, 64), x)
	default:
		return x
	}
	return unset
}

// Refuse records that a field is not supported, if it asks for anything.
func (f *Field) Refuse(fix string) {
	if !slices.Contains([]string{"null", "false", `""`, "[]", "{}"}, f.value.String()) {
		f.Fail("is not supported; %s", fix)
	}
}
