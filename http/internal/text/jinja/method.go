package jinja

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// The sandbox is immutable, so append, update and their kin do not exist.
var (
	textMethods = map[string]func(*renderer, string, arguments) value{
		"upper":      rewriting(upper),
		"lower":      rewriting(lower),
		"capitalize": rewriting(capitalize),
		"title":      rewriting(func(s string) string { return casedRun.ReplaceAllStringFunc(s, capitalize) }),
		"strip":      stripping(strings.TrimFunc),
		"lstrip":     stripping(strings.TrimLeftFunc),
		"rstrip":     stripping(strings.TrimRightFunc),
		"startswith": matching(strings.HasPrefix),
		"endswith":   matching(strings.HasSuffix),
		"find":       finding(strings.Index),
		"rfind":      finding(strings.LastIndex),
		"isdigit":    consisting(unicode.IsDigit),
		"isalpha":    consisting(unicode.IsLetter),
		"isspace":    consisting(isSpace),
		"split":      split,
		"rsplit":     splitFromRight,
		"replace":    replace,
		"format":     braceFormat,
		"splitlines": func(r *renderer, s string, _ arguments) value {
			r.searches(s)
			return listOfText(splitLines(s))
		},
		"removeprefix": func(_ *renderer, s string, a arguments) value {
			return text(strings.TrimPrefix(s, asString(a.at(0))))
		},
		"removesuffix": func(_ *renderer, s string, a arguments) value {
			return text(strings.TrimSuffix(s, asString(a.at(0))))
		},
		"count": func(_ *renderer, s string, a arguments) value {
			return integer(strings.Count(s, asString(a.at(0))))
		},
		"join": func(_ *renderer, s string, a arguments) value { return join(itemsOf(a.at(0)), s, asString) },
	}
	dictMethods = map[string]func(*renderer, *dict, arguments) value{
		"get": func(r *renderer, d *dict, a arguments) value {
			r.compares(a.at(0))
			return d.get(a.at(0), a.get(1, "", none{}))
		},
		"items": func(r *renderer, d *dict, _ arguments) value {
			r.walks(d)
			return &list{items: d.pairs()}
		},
		"keys":   func(_ *renderer, d *dict, _ arguments) value { return &list{items: d.keys} },
		"values": func(_ *renderer, d *dict, _ arguments) value { return &list{items: d.values} },
		"copy":   func(_ *renderer, d *dict, _ arguments) value { return d },
	}
	listMethods = map[string]func(*renderer, *list, arguments) value{
		"index": func(r *renderer, l *list, a arguments) value {
			i := slices.IndexFunc(l.items, func(v value) bool { return r.equal(v, a.at(0)) })
			if i < 0 {
				fail("the value is not in the list")
			}
			return integer(i)
		},
	}

	casedRun  = regexp.MustCompile(`[\p{Lu}\p{Ll}\p{Lt}]+`)
	lineBreak = regexp.MustCompile(`\r\n|[\n\r\v\f\x1c-\x1e\x85\x{2028}\x{2029}]`)
)

// isSpace is Python's white space, which includes four ASCII separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func strip(s string) string { return strings.TrimFunc(s, isSpace) }

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) }

// upper and lower use full case mapping, as Python does: ß becomes SS.
func upper(s string) string {
	if isASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Upper(language.Und).String(s)
}

func lower(s string) string {
	if isASCII(s) {
		return strings.ToLower(s)
	}
	return cases.Lower(language.Und).String(s)
}

func capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToTitle(s[:size]) + lower(s[size:])
}

type textMethod = func(*renderer, string, arguments) value

func rewriting(rewrite func(string) string) textMethod {
	return func(r *renderer, s string, _ arguments) value {
		r.searches(s)
		return text(rewrite(s))
	}
}

func stripping(trim func(string, func(rune) bool) string) textMethod {
	return func(r *renderer, s string, a arguments) value {
		chars := a.get(0, "chars", none{})
		if is[none](chars) {
			return text(trim(s, isSpace))
		}
		return text(trim(s, func(c rune) bool {
			r.compares(chars)
			return strings.ContainsRune(asString(chars), c)
		}))
	}
}

func matching(has func(s, affix string) bool) textMethod {
	return func(r *renderer, s string, a arguments) value {
		s, _ = r.searched(s, a)
		affixes := []value{a.at(0)}
		if is[*list](a.at(0)) {
			affixes = itemsOf(a.at(0))
		}
		return boolean(slices.ContainsFunc(affixes, func(affix value) bool {
			r.compares(affix)
			return has(s, asString(affix))
		}))
	}
}

func finding(index func(s, part string) int) textMethod {
	return func(r *renderer, s string, a arguments) value {
		s, skipped := r.searched(s, a)
		i := index(s, asString(a.at(0)))
		if i < 0 {
			return integer(-1)
		}
		return integer(skipped + utf8.RuneCountInString(s[:i]))
	}
}

// searched applies a search method's optional start and end.
func (r *renderer) searched(s string, a arguments) (part string, skipped int) {
	if len(a.positional) < 2 {
		return s, 0
	}
	start, end := a.at(1), a.get(2, "", none{})
	return asString(r.slice(text(s), start, end, none{})), sliceIndices(lengthOf(text(s)), start, end, none{}).start
}

func consisting(class func(rune) bool) textMethod {
	return func(_ *renderer, s string, _ arguments) value {
		return boolean(s != "" && strings.TrimFunc(s, class) == "")
	}
}

func listOfText(parts []string) value {
	return &list{items: mapped(parts, func(s string) value { return text(s) })}
}

func split(_ *renderer, s string, a arguments) value { return listOfText(splitText(s, a, false)) }

func splitFromRight(_ *renderer, s string, a arguments) value {
	parts := mapped(splitText(reverseText(s), a, true), reverseText)
	slices.Reverse(parts)
	return listOfText(parts)
}

func splitText(s string, a arguments, reversed bool) []string {
	cuts := asInt(a.get(1, "maxsplit", integer(-1)))
	if cuts < 0 || cuts > len(s) {
		cuts = len(s)
	}
	if is[none](a.get(0, "sep", none{})) {
		return splitAtSpace(s, cuts)
	}
	separator := asString(a.get(0, "sep", none{}))
	if separator == "" {
		fail("cannot split at an empty separator")
	}
	if reversed {
		separator = reverseText(separator)
	}
	parts := min(cuts, strings.Count(s, separator)) + 1
	checkProduct(parts, itemBytes)
	return strings.SplitN(s, separator, parts)
}

func splitAtSpace(s string, cuts int) (parts []string) {
	for s = strings.TrimLeftFunc(s, isSpace); s != ""; s = strings.TrimLeftFunc(s, isSpace) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 || len(parts) == cuts {
			end = len(s)
		}
		parts, s = append(parts, s[:end]), s[end:]
		checkProduct(len(parts), itemBytes)
	}
	return parts
}

func splitLines(s string) []string {
	lines := lineBreak.Split(s, maxValueBytes/itemBytes+1)
	checkProduct(len(lines), itemBytes)
	if lines[len(lines)-1] == "" {
		return lines[:len(lines)-1]
	}
	return lines
}

func reverseText(s string) string {
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

func replace(r *renderer, s string, a arguments) value {
	old, replacement := r.str(a.at(0)), r.str(a.at(1))
	checkProduct(strings.Count(s, old), len(replacement))
	return text(strings.Replace(s, old, replacement, asInt(a.get(2, "count", integer(-1)))))
}

func join(items []value, separator string, spell func(value) string) value {
	size := 0
	return text(strings.Join(mapped(items, func(item value) string {
		s := spell(item)
		size += len(s) + len(separator)
		checkSize(size)
		return s
	}), separator))
}
