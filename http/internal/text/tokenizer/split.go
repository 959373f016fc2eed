package tokenizer

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2"

	"troupe/http/internal/jsonvalue"
)

// splitter is a pre-tokenizer: it emits the words of text, across which no
// merge may reach. first says that nothing came before text.
type splitter func(text string, first bool, emit func(word string))

// finder yields the start and end of each delimiter in text.
type finder func(text string) iter.Seq2[int, int]

// gpt2Words is the pattern built into the ByteLevel pre-tokenizer.
var gpt2Words = regexp2.MustCompile(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`, regexp2.None)

func (t *Tokenizer) addSplitter(spec jsonvalue.Value) error {
	switch kind := typeOf(spec); kind {
	case "Split":
		return t.addPatternSplitter(spec)
	case "Digits":
		t.splitters = append(t.splitters, isolated(findDigits(spec.Get("individual_digits").Bool())))
	case "ByteLevel":
		if spec.Get("add_prefix_space").Bool() {
			t.splitters = append(t.splitters, prefixed(" ", false))
		}
		if isOnByDefault(spec.Get("use_regex")) {
			t.splitters = append(t.splitters, isolated(findPattern(gpt2Words)))
		}
		t.splitters = append(t.splitters, rewritten(spellBytes))
	case "Metaspace":
		t.addMetaspace(spec)
	default:
		return unsupported("pre-tokenizer", kind)
	}
	return nil
}

func isOnByDefault(option jsonvalue.Value) bool { return option.IsNull() || option.Bool() }

func (t *Tokenizer) addMetaspace(spec jsonvalue.Value) {
	mark := textOf(spec.Get("replacement"))
	t.splitters = append(t.splitters, rewritten(func(text string) string { return strings.ReplaceAll(text, " ", mark) }))
	if scheme := spec.Get("prepend_scheme").Text(); scheme != "never" && isOnByDefault(spec.Get("add_prefix_space")) {
		t.splitters = append(t.splitters, prefixed(mark, scheme == "first"))
	}
	if isOnByDefault(spec.Get("split")) {
		t.splitters = append(t.splitters, cutter(findText(mark), true, false))
	}
}

func (t *Tokenizer) addPatternSplitter(spec jsonvalue.Value) error {
	find := findText(textOf(spec.Get("pattern").Get("String")))
	if source, ok := spec.Get("pattern").Lookup("Regex"); ok {
		// Unlike the reference's engine, regexp2 does not fold the long s into s.
		folded := strings.ReplaceAll(textOf(source), "(?i:'s|", "(?i:'[sſ]|")
		pattern, err := regexp2.Compile(folded, regexp2.Multiline)
		if err != nil {
			return fmt.Errorf("%w (%w)", unsupported("Split pattern", source.Text()), err)
		}
		find = findPattern(pattern)
	}
	behavior := spec.Get("behavior").Text()
	switch {
	case behavior == "Isolated":
		t.splitters = append(t.splitters, isolated(find))
	case spec.Get("invert").Bool():
		return unsupported("Split option", "invert")
	case behavior == "MergedWithPrevious":
		t.splitters = append(t.splitters, cutter(find, false, true))
	case behavior == "MergedWithNext":
		t.splitters = append(t.splitters, cutter(find, true, false))
	default:
		return unsupported("Split behavior", behavior)
	}
	return nil
}

func isolated(find finder) splitter { return cutter(find, true, true) }

// cutter cuts before each delimiter, after it, or both.
func cutter(find finder, before, after bool) splitter {
	return func(text string, _ bool, emit func(string)) {
		done := 0
		for start, end := range find(text) {
			if before {
				emit(text[done:start])
				done = start
			}
			if after {
				emit(text[done:end])
				done = end
			}
		}
		emit(text[done:])
	}
}

func rewritten(rewrite rewriter) splitter {
	return func(text string, _ bool, emit func(string)) { emit(rewrite(text)) }
}

func prefixed(prefix string, firstOnly bool) splitter {
	return func(text string, first bool, emit func(string)) {
		if (first || !firstOnly) && !strings.HasPrefix(text, prefix) {
			text = prefix + text
		}
		emit(text)
	}
}

func findText(delimiter string) finder {
	return func(text string) iter.Seq2[int, int] {
		return func(yield func(int, int) bool) {
			for at := 0; delimiter != ""; at += len(delimiter) {
				skipped := strings.Index(text[at:], delimiter)
				at += skipped
				if skipped < 0 || !yield(at, at+len(delimiter)) {
					return
				}
			}
		}
	}
}

func findDigits(individually bool) finder {
	return func(text string) iter.Seq2[int, int] {
		return func(yield func(int, int) bool) {
			end := 0
			for start, r := range text {
				if start < end || !unicode.IsNumber(r) {
					continue
				}
				end = start + utf8.RuneLen(r)
				if !individually {
					end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsNumber))
				}
				if !yield(start, end) {
					return
				}
			}
		}
	}
}

func findPattern(pattern *regexp2.Regexp) finder {
	return func(text string) iter.Seq2[int, int] {
		return func(yield func(int, int) bool) {
			runes := []rune(text)
			// regexp2 counts runes; offset converts positions that only rise.
			seenRunes, seenBytes := 0, 0
			offset := func(position int) int {
				for ; seenRunes < position; seenRunes++ {
					seenBytes += utf8.RuneLen(runes[seenRunes])
				}
				return seenBytes
			}
			// The only error is a timeout, and none is set.
			for m, _ := pattern.FindRunesMatch(runes); m != nil; m, _ = pattern.FindNextMatch(m) {
				if !yield(offset(m.Index), offset(m.Index+m.Length)) {
					return
				}
			}
		}
	}
}
