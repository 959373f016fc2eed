package jinja

import (
	"regexp"
	"time"
)

// maxRange is the sandbox's own limit.
const maxRange = 100_000

var globalFunctions = map[string]*function{
	"range":     {newRange},
	"dict":      {func(r *renderer, a arguments) value { return newDict(r, a) }},
	"namespace": {func(r *renderer, a arguments) value { return &namespace{newDict(r, a)} }},
	"raise_exception": {func(r *renderer, a arguments) value {
		fail("%s", r.str(a.get(0, "message", none{})))
		return nil
	}},
	"strftime_now": {func(r *renderer, a arguments) value {
		r.searches(asString(a.get(0, "format", none{})))
		return strftime(time.Now(), asString(a.get(0, "format", none{})))
	}},
}

func newRange(_ *renderer, a arguments) value {
	start, stop := 0, asInt(a.at(0))
	if len(a.positional) > 1 {
		start, stop = stop, asInt(a.at(1))
	}
	s := newSpan(start, stop, asInt(a.get(2, "", integer(1))))
	if s.length > maxRange {
		fail("a range has %d items; the limit is %d", s.length, maxRange)
	}
	return s
}

func newDict(r *renderer, a arguments) *dict {
	r.walksArguments(a)
	d := &dict{}
	for _, source := range append(mapped(a.positional, as[*dict]), &a.named) {
		d.update(source)
	}
	return d
}

var (
	timeField   = regexp.MustCompile(`%-?.`)
	timeLayouts = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan",
		"%d": "02", "%-d": "2", "%e": "_2", "%j": "002", "%A": "Monday", "%a": "Mon",
		"%H": "15", "%I": "03", "%-I": "3", "%M": "04", "%S": "05", "%p": "PM",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%c": time.ANSIC, "%%": "%",
		// Python's now() has no zone.
		"%z": "", "%Z": "",
	}
)

func strftime(now time.Time, format string) value {
	return replaceFields(timeField, format, func(field string) string {
		layout, ok := timeLayouts[field]
		if !ok {
			fail("the time format %s is not supported", field)
		}
		return now.Format(layout)
	})
}
