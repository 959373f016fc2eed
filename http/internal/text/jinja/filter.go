package jinja

import (
	"html"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type filter func(r *renderer, subject value, a arguments) value

// filters is filled by init because map, one of them, calls the others.
var filters map[string]filter

func init() {
	filters = map[string]filter{
		"abs":        absolute,
		"capitalize": onText(textMethods["capitalize"]),
		"count":      length,
		"d":          orDefault,
		"default":    orDefault,
		"dictsort":   sortEntries,
		"e":          onText(rewriting(html.EscapeString)),
		"escape":     onText(rewriting(html.EscapeString)),
		"first":      func(_ *renderer, v value, _ arguments) value { return itemOr(sequenceOf(v), 0, "the first item") },
		"float":      toFloat,
		"format":     format,
		"indent":     onText(indent),
		"int":        toInteger,
		"items":      entries,
		"join":       joinItems,
		"last": func(_ *renderer, v value, _ arguments) value {
			return itemOr(sequenceOf(v), lengthOf(v)-1, "the last item")
		},
		"length":     length,
		"list":       func(_ *renderer, v value, _ arguments) value { return &list{items: itemsOf(v)} },
		"lower":      onText(textMethods["lower"]),
		"map":        mapItems,
		"max":        extreme(slices.MaxFunc),
		"min":        extreme(slices.MinFunc),
		"reject":     selecting(false, false),
		"rejectattr": selecting(false, true),
		"replace":    onText(replace),
		"reverse":    reverse,
		"round":      round,
		"safe":       toText,
		"select":     selecting(true, false),
		"selectattr": selecting(true, true),
		"sort":       sortItems,
		"string":     toText,
		"sum":        sum,
		"title":      onText(rewriting(func(s string) string { return titleWord.ReplaceAllStringFunc(s, capitalize) })),
		"tojson":     toJSON,
		"trim":       onText(textMethods["strip"]),
		"unique":     unique,
		"upper":      onText(textMethods["upper"]),
	}
}

// readsLittle has the filters that do not go through a list or a dict.
var readsLittle = map[string]bool{"count": true, "d": true, "default": true, "first": true, "last": true, "length": true}

var titleWord = regexp.MustCompile(`[^-\s({\[<]+`)

func (r *renderer) filter(name string, subject value, a arguments) value {
	apply, ok := filters[name]
	if !ok {
		fail("the filter %q is not supported", name)
	}
	if readsLittle[name] {
		r.indexes(subject)
	} else {
		r.walks(subject)
		r.walksArguments(a)
	}
	return r.built(apply(r, subject, a))
}

func onText(method textMethod) filter {
	return func(r *renderer, v value, a arguments) value { return method(r, r.str(v), a) }
}

func toText(r *renderer, v value, _ arguments) value { return text(r.str(v)) }
func length(_ *renderer, v value, _ arguments) value { return integer(lengthOf(v)) }

func format(r *renderer, v value, a arguments) value {
	return r.percentFormat(r.str(v), &list{tupleKind, a.positional})
}

func orDefault(_ *renderer, v value, a arguments) value {
	if is[undefined](v) || !v.truth() && a.get(1, "boolean", none{}).truth() {
		return a.get(0, "default_value", text(""))
	}
	return v
}

func indent(r *renderer, s string, a arguments) value {
	r.searches(s)
	prefix := indentation(a.get(0, "width", integer(4)))
	first, blank := a.get(1, "first", none{}).truth(), a.get(2, "blank", none{}).truth()
	lines := splitLines(s + "\n")
	checkProduct(len(lines), len(prefix))
	for i, line := range lines {
		if i == 0 && first || i > 0 && (line != "" || blank) {
			lines[i] = prefix + line
		}
	}
	return text(strings.Join(lines, "\n"))
}

func absolute(r *renderer, v value, _ arguments) value {
	if r.order(v, integer(0)) < 0 {
		return calculate("*", integer(-1), v)
	}
	return v
}

// readNumber takes a number, or a string that spells one.
func readNumber(v value) (float64, bool) {
	requireDefined(v)
	if s, ok := v.(text); ok {
		f, err := strconv.ParseFloat(strip(string(s)), 64)
		return f, err == nil
	}
	return numberOf(v)
}

func toFloat(_ *renderer, v value, a arguments) value {
	if f, ok := readNumber(v); ok {
		return float(f)
	}
	return a.get(0, "default", float(0))
}

func toInteger(_ *renderer, v value, a arguments) value {
	if is[integer](v) || is[hugeInteger](v) {
		return v
	}
	if f, ok := readNumber(v); ok && math.Abs(f) <= math.MaxFloat64 {
		return parseNumber(strconv.FormatFloat(math.Trunc(f), 'f', 0, 64))
	}
	return a.get(0, "default", integer(0))
}

func round(_ *renderer, v value, a arguments) value {
	digits, method := asInt(a.get(0, "precision", integer(0))), asString(a.get(1, "method", text("common")))
	if digits < 0 || digits > 17 {
		fail("rounding to %d digits is not supported", digits)
	}
	x, scale := float64(as[float](calculate("*", v, float(1)))), math.Pow10(digits)
	switch {
	case method == "ceil":
		return float(math.Ceil(x*scale) / scale)
	case method == "floor":
		return float(math.Floor(x*scale) / scale)
	case is[float](v):
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'f', digits, 64), 64)
		return float(rounded)
	default:
		return v
	}
}
