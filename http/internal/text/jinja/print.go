package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str.
func (r *renderer) str(v value) string {
	switch v := v.(type) {
	case text:
		return string(v)
	case undefined:
		return ""
	default:
		repr := r.appendRepr(nil, v)
		r.spend(len(repr) / 4)
		return string(repr)
	}
}

// appendRepr is Python's repr.
func (r *renderer) appendRepr(out []byte, v value) []byte {
	r.enter()
	defer r.leave()
	r.uses(len(out))
	switch v := v.(type) {
	case undefined:
		return append(out, "Undefined"...)
	case none:
		return append(out, "None"...)
	case boolean:
		return append(out, capitalize(strconv.FormatBool(bool(v)))...)
	case integer, hugeInteger:
		r.walks(v)
		return fmt.Append(out, v)
	case float:
		return append(out, v.String()...)
	case text:
		r.searches(string(v))
		return appendTextRepr(out, string(v))
	case *list:
		return r.appendListRepr(out, v)
	case *dict:
		out = append(out, '{')
		for i, key := range v.keys {
			out = append(r.appendRepr(appendComma(out, i), key), ": "...)
			out = r.appendRepr(out, v.values[i])
		}
		return append(out, '}')
	default:
		return append(out, "<"+v.typeName()+">"...)
	}
}

func appendComma(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ", "...)
}

func (r *renderer) appendListRepr(out []byte, l *list) []byte {
	opener, closer := "[", "]"
	if l.kind == tupleKind {
		if opener, closer = "(", ")"; len(l.items) == 1 {
			closer = ",)"
		}
	}
	out = append(out, opener...)
	for i, item := range l.items {
		out = r.appendRepr(appendComma(out, i), item)
	}
	return append(out, closer...)
}

func appendTextRepr(out []byte, s string) []byte {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	out = append(out, byte(quote))
	for _, c := range s {
		switch k := strings.IndexRune("\\\n\r\t"+string(quote), c); {
		case k >= 0:
			out = append(out, '\\', (`\nrt` + string(quote))[k])
		case unicode.IsPrint(c):
			out = append(out, string(c)...)
		case c <= 0xff:
			out = fmt.Appendf(out, `\x%02x`, c)
		case c <= 0xffff:
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = fmt.Appendf(out, `\U%08x`, c)
		}
	}
	return append(out, byte(quote))
}

// String spells f as Python does: 1.0, 1e-07, 1e+16.
func (f float) String() string {
	x := float64(f)
	switch size := math.Abs(x); {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	default:
		return strconv.FormatFloat(x, 'f', -1, 64)
	}
}

var (
	percentField = regexp.MustCompile(`%[-+0]?\d{0,3}(\.\d{1,3})?.?`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)
)

// percentFormat is Python's format % values, for %s, %r, %d, %x and %f.
func (r *renderer) percentFormat(format string, values value) value {
	a := arguments{positional: []value{values}}
	if l, ok := values.(*list); ok && l.kind == tupleKind {
		a.positional = l.items
	}
	r.searches(format)
	used := 0
	return replaceFields(percentField, format, func(field string) string {
		if field == "%%" {
			return "%"
		}
		v := a.at(used)
		used++
		flags, verb := field[:len(field)-1], field[len(field)-1]
		number, isNumber := numberOf(v)
		switch {
		case verb == 's':
			return fmt.Sprintf(field, r.str(v))
		case verb == 'r':
			return fmt.Sprintf(flags+"s", r.appendRepr(nil, v))
		case isNumber && (verb == 'd' || verb == 'x'):
			return fmt.Sprintf(field, int(number))
		case isNumber && verb == 'f':
			return fmt.Sprintf(field, number)
		}
		fail("the format %q is not supported for %s", field, v.typeName())
		return ""
	})
}

// braceFormat is Python's str.format, for {}, {0} and {name}.
func braceFormat(r *renderer, format string, a arguments) value {
	r.searches(format)
	used := 0
	return replaceFields(braceField, format, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		name := field[1 : len(field)-1]
		if name == "" {
			used++
			return r.str(a.at(used - 1))
		}
		if position, err := strconv.ParseUint(name, 10, 16); err == nil {
			return r.str(a.at(int(position)))
		}
		v := a.named.get(text(name), nil)
		if v == nil {
			fail("the format field %s has no argument or is not supported", field)
		}
		return r.str(v)
	})
}

func replaceFields(field *regexp.Regexp, format string, fill func(string) string) value {
	size := 0
	return text(field.ReplaceAllStringFunc(format, func(field string) string {
		filled := fill(field)
		size += len(filled)
		checkSize(size)
		return filled
	}))
}
