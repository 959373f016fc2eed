package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// numberOf returns the value of a bool, int or float.
func numberOf(v value) (float64, bool) {
	if f, ok := v.(float); ok {
		return float64(f), true
	}
	n, ok := wholeOf(v)
	return float64(n), ok
}

func wholeOf(v value) (int, bool) {
	if v == boolean(true) {
		return 1, true
	}
	n, ok := v.(integer)
	return int(n), ok || v == boolean(false)
}

func (r *renderer) combine(operator string, a, b value) value {
	s, isText := a.(text)
	l, isList := a.(*list)
	switch {
	case operator == "~":
		return text(r.str(a) + r.str(b))
	case operator == "+" && isText:
		return s + as[text](b)
	case operator == "+" && isList && is[*list](b):
		return &list{l.kind, slices.Concat(l.items, itemsOf(b))}
	case operator == "%" && isText:
		return r.percentFormat(string(s), b)
	case operator == "*" && isText:
		checkProduct(asInt(b), len(s))
		return text(strings.Repeat(string(s), max(asInt(b), 0)))
	case operator == "*" && isList:
		checkProduct(asInt(b), len(l.items)*itemBytes)
		return &list{l.kind, slices.Repeat(l.items, max(asInt(b), 0))}
	case operator == "*" && (is[text](b) || is[*list](b)):
		return r.combine(operator, b, as[integer](a))
	default:
		return calculate(operator, a, b)
	}
}

func calculate(operator string, a, b value) value {
	x, aIsNumber := numberOf(a)
	y, bIsNumber := numberOf(b)
	if !aIsNumber || !bIsNumber {
		requireDefined(a)
		requireDefined(b)
		fail("cannot apply %s to %s and %s", operator, a.typeName(), b.typeName())
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		fail("division by zero")
	}
	result := calculateFloats(operator, x, y)
	if is[float](a) || is[float](b) || operator == "/" || operator == "**" && y < 0 {
		return float(result)
	}
	if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= 1<<53 {
		fail("arithmetic on integers past 2**53 is not supported")
	}
	return integer(result)
}

func calculateFloats(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	}
	// Python's remainder takes the divisor's sign.
	remainder := math.Mod(x, y)
	if remainder != 0 && (remainder < 0) != (y < 0) {
		remainder += y
	}
	if operator == "%" {
		return remainder
	}
	return math.Round((x - remainder) / y)
}

func (r *renderer) holds(operator string, a, b value) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	case "<":
		return r.order(a, b) < 0
	case "<=":
		return r.order(a, b) <= 0
	case ">":
		return r.order(a, b) > 0
	default:
		return r.order(a, b) >= 0
	}
}

func (r *renderer) equal(a, b value) bool {
	r.enter()
	defer r.leave()
	switch a := a.(type) {
	case undefined:
		return is[undefined](b)
	case *list:
		b, ok := b.(*list)
		return ok && a.kind == b.kind && slices.EqualFunc(a.items, b.items, r.equal)
	case *dict:
		b, ok := b.(*dict)
		return ok && len(a.keys) == len(b.keys) && !slices.ContainsFunc(a.keys, func(key value) bool {
			r.compares(key)
			return !r.equal(a.get(key, none{}), b.get(key, undefined{}))
		})
	}
	if is[text](b) || is[hugeInteger](b) {
		r.compares(a)
	}
	x, aIsNumber := numberOf(a)
	y, bIsNumber := numberOf(b)
	return a == b || aIsNumber && bIsNumber && x == y && a.typeName() != b.typeName()
}

func (r *renderer) contains(container, item value) bool {
	switch container := container.(type) {
	case text:
		r.indexes(container)
		return strings.Contains(string(container), asString(item))
	case *dict:
		r.compares(item)
		_, ok := container.find(item)
		return ok
	}
	items := sequenceOf(container)
	for i := range items.size() {
		if r.equal(items.at(i), item) {
			return true
		}
	}
	return false
}

func (r *renderer) order(a, b value) int {
	r.enter()
	defer r.leave()
	x, aIsNumber := numberOf(a)
	y, bIsNumber := numberOf(b)
	switch {
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y)
	case is[text](a) && is[text](b):
		r.compares(a)
		return strings.Compare(asString(a), asString(b))
	case is[*list](a) && is[*list](b):
		return slices.CompareFunc(itemsOf(a), itemsOf(b), r.order)
	}
	requireDefined(a)
	requireDefined(b)
	fail("cannot order %s and %s", a.typeName(), b.typeName())
	return 0
}
