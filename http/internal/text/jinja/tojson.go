package jinja

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"troupe/http/internal/jsonvalue"
)

// jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*renderer
	json                 []byte
	comma, colon, indent string
	multiline, sortKeys  bool
}

var jsonSpellings = strings.NewReplacer("None", "null", "True", "true", "False", "false", "inf", "Infinity", "nan", "NaN")

func toJSON(r *renderer, v value, a arguments) value {
	w := jsonWriter{renderer: r, comma: ", ", colon: ": ", sortKeys: a.get(3, "sort_keys", none{}).truth()}
	if indent := a.get(1, "indent", none{}); !is[none](indent) {
		w.multiline, w.comma, w.indent = true, ",", indentation(indent)
	}
	if separators := a.get(2, "separators", none{}); !is[none](separators) {
		w.comma, w.colon = asString(elementOf(separators, integer(0))), asString(elementOf(separators, integer(1)))
	}
	w.write(v, 0)
	if a.get(0, "ensure_ascii", none{}).truth() {
		r.spend(len(w.json))
		return escapeToASCII(string(w.json))
	}
	return text(w.json)
}

// indentation reads a width or a string.
func indentation(v value) string {
	if s, ok := v.(text); ok {
		return string(s)
	}
	checkSize(asInt(v))
	return strings.Repeat(" ", max(asInt(v), 0))
}

func (w *jsonWriter) write(v value, level int) {
	w.enter()
	defer w.leave()
	w.uses(len(w.json))
	switch v := v.(type) {
	case text:
		w.walks(v)
		w.json = jsonvalue.AppendQuoted(w.json, string(v))
	case *list:
		w.writeAll("[]", v.items, level, func(item value) { w.write(item, level+1) })
	case *dict:
		keys := v.keys
		if w.sortKeys {
			keys = slices.SortedFunc(slices.Values(keys), w.order)
		}
		w.writeAll("{}", keys, level, func(key value) {
			w.json = append(jsonvalue.AppendQuoted(w.json, w.scalar(key)), w.colon...)
			w.write(v.get(key, none{}), level+1)
		})
	default:
		w.json = append(w.json, w.scalar(v)...)
	}
}

func (w *jsonWriter) scalar(v value) string {
	switch v := v.(type) {
	case text:
		return string(v)
	case none, boolean, integer, hugeInteger, float:
		return jsonSpellings.Replace(w.str(v))
	}
	requireDefined(v)
	fail("%s cannot be written as JSON", v.typeName())
	return ""
}

func (w *jsonWriter) writeAll(brackets string, items []value, level int, write func(value)) {
	w.json = append(w.json, brackets[0])
	for i, item := range items {
		if i > 0 {
			w.json = append(w.json, w.comma...)
		}
		w.newline(level + 1)
		write(item)
	}
	if len(items) > 0 {
		w.newline(level)
	}
	w.json = append(w.json, brackets[1])
}

func (w *jsonWriter) newline(level int) {
	if w.multiline {
		w.uses(len(w.json) + level*len(w.indent))
		w.json = append(append(w.json, '\n'), strings.Repeat(w.indent, level)...)
	}
}

func escapeToASCII(json string) text {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(json)) {
		if unit <= '~' {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return text(escaped)
}
