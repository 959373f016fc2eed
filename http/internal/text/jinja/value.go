package jinja

import (
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// value is a Python value. Only a namespace ever changes.
type value interface {
	typeName() string
	truth() bool
}

type (
	// undefined is what a missing name, key or attribute gives.
	undefined struct{ name string }
	none      struct{}
	boolean   bool
	integer   int
	// hugeInteger is the spelling of an integer past 64 bits. It only prints.
	hugeInteger string
	float       float64
	text        string
	list        struct {
		kind  listKind
		items []value
	}
	// span is a range. It is never spelled out unless a template asks.
	span struct{ start, step, length int }
	dict struct {
		keys, values []value
		// index finds a key's place. Small dicts are scanned instead.
		index map[value]int
	}
	namespace struct{ fields *dict }
	function  struct {
		call func(*renderer, arguments) value
	}
)

type listKind uint8

const (
	plainKind listKind = iota
	tupleKind
	// generatorKind is what map and select give: true even when empty.
	generatorKind
)

const largestScannedDict = 16

func (undefined) typeName() string   { return "Undefined" }
func (none) typeName() string        { return "NoneType" }
func (boolean) typeName() string     { return "bool" }
func (integer) typeName() string     { return "int" }
func (hugeInteger) typeName() string { return "int of over 64 bits" }
func (float) typeName() string       { return "float" }
func (text) typeName() string        { return "str" }
func (l *list) typeName() string     { return [...]string{"list", "tuple", "generator"}[l.kind] }
func (span) typeName() string        { return "range" }
func (*dict) typeName() string       { return "dict" }
func (*namespace) typeName() string  { return "Namespace" }
func (*function) typeName() string   { return "function" }

func (undefined) truth() bool   { return false }
func (none) truth() bool        { return false }
func (b boolean) truth() bool   { return bool(b) }
func (n integer) truth() bool   { return n != 0 }
func (hugeInteger) truth() bool { return true }
func (f float) truth() bool     { return f != 0 }
func (s text) truth() bool      { return s != "" }
func (l *list) truth() bool     { return len(l.items) > 0 || l.kind == generatorKind }
func (s span) truth() bool      { return s.length > 0 }
func (d *dict) truth() bool     { return len(d.keys) > 0 }
func (*namespace) truth() bool  { return true }
func (*function) truth() bool   { return true }

func is[T value](v value) bool {
	_, ok := v.(T)
	return ok
}

// as returns v as a T, or fails.
func as[T value](v value) T {
	t, ok := v.(T)
	if !ok {
		requireDefined(v)
		fail("expected %s, found %s", t.typeName(), v.typeName())
	}
	return t
}

func asInt(v value) int       { return int(as[integer](v)) }
func asString(v value) string { return string(as[text](v)) }

func requireDefined(v value) {
	if u, ok := v.(undefined); ok {
		fail("%s is undefined", u.name)
	}
}

func (d *dict) find(key value) (int, bool) {
	if d.index != nil {
		i, ok := d.index[key]
		return i, ok
	}
	i := slices.Index(d.keys, key)
	return i, i >= 0
}

// get returns the value of key, or fallback.
func (d *dict) get(key, fallback value) value {
	if i, ok := d.find(key); ok {
		return d.values[i]
	}
	return fallback
}

func (d *dict) set(key, v value) {
	if i, ok := d.find(key); ok {
		d.values[i] = v
		return
	}
	d.keys, d.values = append(d.keys, key), append(d.values, v)
	if d.index == nil && len(d.keys) > largestScannedDict {
		d.index = map[value]int{}
	}
	for i := len(d.index); d.index != nil && i < len(d.keys); i++ {
		d.index[d.keys[i]] = i
	}
}

func (d *dict) update(source *dict) {
	for i, key := range source.keys {
		d.set(key, source.values[i])
	}
}

// pairs returns a (key, value) tuple for each entry.
func (d *dict) pairs() []value {
	pairs := make([]value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = &list{tupleKind, []value{key, d.values[i]}}
	}
	return pairs
}

func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func fromJSON(v jsonvalue.Value) value {
	switch v.Kind() {
	case jsonvalue.Bool:
		return boolean(v.Bool())
	case jsonvalue.Number:
		return parseNumber(v.Text())
	case jsonvalue.String:
		return text(v.Text())
	case jsonvalue.Array:
		return &list{items: mapped(v.Items(), fromJSON)}
	case jsonvalue.Object:
		return dictFromJSON(v)
	default:
		return none{}
	}
}

func dictFromJSON(object jsonvalue.Value) *dict {
	d := &dict{}
	for _, m := range object.Members() {
		d.set(text(m.Key), fromJSON(m.Value))
	}
	return d
}

// parseNumber follows Python: the spelling decides between int and float.
func parseNumber(spelling string) value {
	if strings.ContainsAny(spelling, ".eE") {
		f, _ := strconv.ParseFloat(spelling, 64) // Too large gives infinity.
		return float(f)
	}
	if n, err := strconv.Atoi(spelling); err == nil {
		return integer(n)
	}
	return hugeInteger(spelling)
}
