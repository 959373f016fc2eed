package jinja

import (
	"strings"
	"unicode/utf8"
)

// sequence is what a loop can walk.
type sequence interface {
	size() int
	at(int) value
}

type characters []rune

func (l *list) size() int           { return len(l.items) }
func (l *list) at(i int) value      { return l.items[i] }
func (s span) size() int            { return s.length }
func (s span) at(i int) value       { return integer(s.start + i*s.step) }
func (c characters) size() int      { return len(c) }
func (c characters) at(i int) value { return text(c[i]) }

func isIterable(v value) bool {
	return is[*list](v) || is[span](v) || is[text](v) || is[*dict](v) || is[undefined](v)
}

func sequenceOf(v value) sequence {
	switch v := v.(type) {
	case sequence:
		return v
	case text:
		return characters(v)
	case *dict:
		return &list{items: v.keys}
	case undefined:
		return &list{}
	}
	fail("%s is not iterable", v.typeName())
	return nil
}

// itemsOf returns what iterating v gives. The caller must not change it.
func itemsOf(v value) []value {
	s := sequenceOf(v)
	if l, ok := s.(*list); ok {
		return l.items
	}
	checkProduct(s.size(), itemBytes)
	items := make([]value, s.size())
	for i := range items {
		items[i] = s.at(i)
	}
	return items
}

func lengthOf(v value) int {
	if s, ok := v.(text); ok {
		return utf8.RuneCountInString(string(s))
	}
	return sequenceOf(v).size()
}

func itemOr(s sequence, i int, missing string) value {
	if i < 0 || i >= s.size() {
		return undefined{missing}
	}
	return s.at(i)
}

// memberOf is v.name, which prefers an attribute to a key.
func memberOf(v value, name string) value {
	found := attributeOf(v, name)
	if d, ok := v.(*dict); ok && is[undefined](found) {
		return d.get(text(name), found)
	}
	return found
}

// elementOf is v[key], which prefers a key to an attribute.
func elementOf(v, key value) value {
	requireDefined(v)
	if d, ok := v.(*dict); ok {
		if found := d.get(key, nil); found != nil {
			return found
		}
	}
	if name, ok := key.(text); ok {
		return attributeOf(v, string(name))
	}
	index, ok := key.(integer)
	if !ok || !isIterable(v) || is[*dict](v) {
		return undefined{"an element of a " + v.typeName()}
	}
	items := sequenceOf(v)
	if index < 0 {
		index += integer(items.size())
	}
	return itemOr(items, int(index), "an element past the end")
}

func attributeOf(v value, name string) value {
	requireDefined(v)
	switch v := v.(type) {
	case *namespace:
		if found := v.fields.get(text(name), nil); found != nil {
			return found
		}
	case *position:
		return v.attribute(name)
	case text:
		return textMethodOf(v, name)
	case *dict:
		return method(dictMethods, v, name)
	case *list:
		return method(listMethods, v, name)
	}
	return undefined{name}
}

func method[Receiver any](methods map[string]func(*renderer, Receiver, arguments) value, receiver Receiver, name string) value {
	m, ok := methods[name]
	if !ok {
		return undefined{name}
	}
	return &function{func(r *renderer, a arguments) value { return m(r, receiver, a) }}
}

// textMethodOf returns a method that counts the walk through its text.
func textMethodOf(s text, name string) value {
	m, ok := textMethods[name]
	if !ok {
		return undefined{name}
	}
	return &function{func(r *renderer, a arguments) value {
		r.walks(s)
		r.walksArguments(a)
		return m(r, string(s), a)
	}}
}

// follow reads a filter's attribute argument: none, an index or a dotted path.
func (r *renderer) follow(v, path value) value { return r.followOr(v, path, none{}) }

// followOr puts fallback, unless it is none, in place of each missing step.
func (r *renderer) followOr(v, path, fallback value) value {
	r.walks(path)
	step := func(key value) {
		r.spend(1)
		r.indexes(v)
		if v = elementOf(v, key); is[undefined](v) && !is[none](fallback) {
			v = fallback
		}
	}
	switch path := path.(type) {
	case none:
	case text:
		for name := range strings.SplitSeq(string(path), ".") {
			if name != "" && strings.Trim(name, "0123456789") == "" {
				step(parseNumber(name))
			} else {
				step(text(name))
			}
		}
	default:
		step(path)
	}
	return v
}

func (r *renderer) slice(v, start, stop, step value) value {
	requireDefined(v)
	if !isIterable(v) || is[*dict](v) {
		fail("cannot slice a %s", v.typeName())
	}
	r.indexes(v)
	items := sequenceOf(v)
	picked := sliceIndices(items.size(), start, stop, step)
	if runes, ok := items.(characters); ok {
		var sliced strings.Builder
		for i := range picked.length {
			sliced.WriteRune(runes[picked.start+i*picked.step])
		}
		return r.built(text(sliced.String()))
	}
	sliced := &list{}
	if l, ok := v.(*list); ok {
		if sliced.kind = l.kind; picked.step == 1 {
			sliced.items = l.items[picked.start:][:picked.length]
			return sliced
		}
	}
	sliced.items = mapped(itemsOf(picked), func(i value) value { return items.at(asInt(i)) })
	return r.built(sliced)
}

// sliceIndices is Python's slice.indices.
func sliceIndices(size int, start, stop, step value) span {
	stride := 1
	if !is[none](step) {
		stride = asInt(step)
	}
	first, last := 0, size
	if stride < 0 {
		first, last = size-1, -1
	}
	clamp := func(bound value, fallback int) int {
		if is[none](bound) {
			return fallback
		}
		i := asInt(bound)
		if i < 0 {
			i += size
		}
		return min(max(i, min(first, last)), max(first, last))
	}
	return newSpan(clamp(start, first), clamp(stop, last), stride)
}

func newSpan(start, stop, step int) span {
	switch {
	case step == 0:
		fail("a step cannot be zero")
	case step > 0 && stop > start:
		return span{start, step, max((stop-start-1)/step+1, 0)}
	case step < 0 && stop < start:
		return span{start, step, max((stop-start+1)/step+1, 0)}
	}
	return span{start, step, 0}
}
