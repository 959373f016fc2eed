package grammar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// The pieces of a grammar's source. Each pattern is anchored.
var (
	blank      = regexp.MustCompile(`^(\s|\x{feff}|(#|//).*)*`)
	ruleName   = regexp.MustCompile(`^[a-zA-Z_]\w*(-\w+)*`)
	ruleHead   = regexp.MustCompile(`^[?!]?([a-zA-Z_]\w*(?:-\w+)*)(?:\.-?\d+)?\s*(?:::=|:)`)
	quotedText = regexp.MustCompile(`^("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')(i\b)?`)
	slashed    = regexp.MustCompile(`^/((?:\\.|[^/\\])+)/([is]*)`)
	gbnfClass  = regexp.MustCompile(`^\[(?:\\.|[^\]\\])*\]`)
	// In Lark brackets mean optional, but vLLM also takes what can only be a class.
	larkClass   = regexp.MustCompile(`^\[(?:\^|[^\]"'\s/]*(?:\\.|-))(?:\\.|[^\]\\])*\]`)
	braceCount  = regexp.MustCompile(`^\{\s*(\d*)\s*(,?)\s*(\d*)\s*\}`)
	tildeCount  = regexp.MustCompile(`^~\s*(\d+)(?:\s*(\.\.)\s*(\d+))?`)
	alias       = regexp.MustCompile(`^->\s*\w+`)
	importLine  = regexp.MustCompile(`^%import\s+common(?:\.(\w+)(?:\s*->\s*(\w+))?|\s*\(([\w\s,]+)\))`)
	gbnfRule    = regexp.MustCompile(`(?m)^\x{feff}?\s*[\w-]+\s*::=`)
	textEscapes = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)
)

// scanner reads a grammar's source. It is always past any blank or comment.
type scanner struct{ source, rest string }

func (s *scanner) skip(n int) {
	s.rest = s.rest[n:]
	s.rest = s.rest[len(blank.FindString(s.rest)):]
}

// match consumes a pattern and returns its groups, or nil.
func (s *scanner) match(pattern *regexp.Regexp) []string {
	groups := pattern.FindStringSubmatch(s.rest)
	if groups != nil {
		s.skip(len(groups[0]))
	}
	return groups
}

func (s *scanner) accept(text string) bool {
	found := strings.HasPrefix(s.rest, text)
	if found {
		s.skip(len(text))
	}
	return found
}

func (s *scanner) expect(text string) {
	if !s.accept(text) {
		s.fail("expected %q", text)
	}
}

func (s *scanner) fail(format string, args ...any) {
	line := 1 + strings.Count(s.source[:len(s.source)-len(s.rest)], "\n")
	refuse("line %d, at %.20q: %s", line, s.rest, fmt.Sprintf(format, args...))
}

// bracketedBytes returns how far a class at the start of text could reach.
func bracketedBytes(text string) (bytes int) {
	if !strings.HasPrefix(text, "[") {
		return 0
	}
	for ; bytes < len(text) && text[bytes] != ']'; bytes++ {
		if text[bytes] == '\\' {
			bytes++
		}
	}
	return bytes
}

// unquote reads a string in either kind of quotes.
func unquote(quoted string) string {
	return textEscapes.ReplaceAllStringFunc(quoted[1:len(quoted)-1], func(escape string) string {
		code := func(digits string) rune {
			n, _ := strconv.ParseInt(digits, 16, 32) // Too large gives U+FFFD.
			return rune(n)
		}
		switch k := strings.IndexByte("abfnrtv0", escape[1]); {
		case k >= 0:
			return "\a\b\f\n\r\t\v\x00"[k : k+1]
		case len(escape) == len(`\ud83d\ude42`):
			return string(utf16.DecodeRune(code(escape[2:6]), code(escape[8:])))
		case len(escape) > 2 && strings.ContainsAny(escape[1:2], "xuU"):
			return string(code(escape[2:]))
		default:
			return escape[1:]
		}
	})
}
