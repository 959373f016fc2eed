package jinja

// typeTests are Jinja's tests that take no argument.
var typeTests = map[string]func(value) bool{
	"defined":   func(v value) bool { return !is[undefined](v) },
	"undefined": is[undefined],
	"none":      is[none],
	"boolean":   is[boolean],
	"float":     is[float],
	"string":    is[text],
	"mapping":   is[*dict],
	"iterable":  isIterable,
	"sequence":  isIterable,
	"callable":  is[*function],
	"true":      func(v value) bool { return v == boolean(true) },
	"false":     func(v value) bool { return v == boolean(false) },
	"integer":   func(v value) bool { return is[integer](v) || is[hugeInteger](v) },
	"number":    func(v value) bool { return is[integer](v) || is[hugeInteger](v) || is[float](v) || is[boolean](v) },
	"odd":       func(v value) bool { return asInt(v)%2 != 0 },
	"even":      func(v value) bool { return asInt(v)%2 == 0 },
}

// comparisonTests gives the operator behind each test that compares.
var comparisonTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func (r *renderer) test(name string, v value, a arguments) bool {
	if test, ok := typeTests[name]; ok {
		return test(v)
	}
	if operator, ok := comparisonTests[name]; ok {
		return r.holds(operator, v, a.at(0))
	}
	switch name {
	case "sameas":
		r.compares(v)
		return v == a.at(0)
	case "divisibleby":
		return !calculate("%", v, a.at(0)).truth()
	}
	fail("the test %q is not supported", name)
	return false
}
