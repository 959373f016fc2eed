package jinja

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"troupe/http/internal/budget"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	dataToken
	// symbolToken is an operator, a bracket or a tag's delimiter.
	symbolToken
	nameToken
	numberToken
	stringToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	tagStart  = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart  = regexp.MustCompile(`^\s*raw\s*(-%\}\s*|%\})`)
	rawEnd    = regexp.MustCompile(`(\{%[-+]?)\s*endraw\s*([-+]?%\})`)
	tagEnds   = map[byte]*regexp.Regexp{'{': regexp.MustCompile(`^-?\}\}`), '%': regexp.MustCompile(`^[-+]?%\}`)}
	noteEnd   = regexp.MustCompile(`[-+]?#\}`)
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	tagTokens = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{nameToken, regexp.MustCompile(`^[\pL_][\pL\pN_]*`)},
		{numberToken, regexp.MustCompile(`^\d[\d_]*(\.\d[\d_]*)?([eE][-+]?\d+)?`)},
		{stringToken, regexp.MustCompile(`^(?s:'([^'\\]|\\.)*'|"([^"\\]|\\.)*")`)},
		{symbolToken, regexp.MustCompile(`^(//|\*\*|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)},
	}
)

type lexer struct {
	ctx         context.Context
	rest        string
	line        int
	atLineStart bool
	tokens      []token
}

func lex(ctx context.Context, source string) (tokens []token, err error) {
	l := lexer{ctx: ctx, rest: strings.TrimSuffix(lineEnds.Replace(source), "\n"), line: 1, atLineStart: true}
	defer catch(&err, func() int { return l.line })
	for at := tagStart.FindStringIndex(l.rest); at != nil; at = tagStart.FindStringIndex(l.rest) {
		opener := l.rest[at[0]:at[1]]
		l.data(at[0], opener)
		l.take(len(opener))
		switch {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '%' && rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(opener[:2])
		}
	}
	l.emit(dataToken, l.rest)
	l.emit(endToken, "the end of the template")
	return l.tokens, nil
}

func (l *lexer) emit(kind tokenKind, text string) {
	if kind != dataToken || text != "" {
		l.tokens = append(l.tokens, token{kind, text, l.line})
		if len(l.tokens)%batchTokens == 0 {
			l.holdBatch()
		}
	}
}

const (
	batchTokens = 1024
	// tokenBytes is the memory of a token and of its part of the parsed template.
	tokenBytes = 128
)

// holdBatch counts the latest tokens against the request, until that ends.
func (l *lexer) holdBatch() {
	if _, err := budget.Admit(l.ctx, batchTokens*tokenBytes); err != nil {
		fail("%w", err)
	}
}

func (l *lexer) take(n int) (taken string) {
	if err := budget.Yield(l.ctx); err != nil {
		fail("%w", err)
	}
	taken, l.rest = l.rest[:n], l.rest[n:]
	if n > 0 {
		l.line += strings.Count(taken, "\n")
		l.atLineStart = taken[n-1] == '\n'
	}
	return taken
}

func (l *lexer) skipSpace() { l.take(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// data emits the n bytes before a tag, less the white space that the tag strips.
func (l *lexer) data(n int, opener string) {
	startsLine := l.atLineStart
	data := l.take(n)
	lastLine := strings.LastIndexByte(data, '\n') + 1
	switch {
	case strings.HasSuffix(opener, "-"):
		data = strings.TrimRightFunc(data, isSpace)
	case opener == "{%" || opener == "{#":
		if (lastLine > 0 || startsLine) && strip(data[lastLine:]) == "" {
			data = data[:lastLine]
		}
	}
	l.emit(dataToken, data)
}

// afterTag skips the white space that a tag's closer strips.
func (l *lexer) afterTag(closer string) {
	switch {
	case closer[0] == '-':
		l.skipSpace()
	case (closer == "%}" || closer == "#}") && strings.HasPrefix(l.rest, "\n"):
		l.take(1)
	}
}

func (l *lexer) comment() {
	at := noteEnd.FindStringIndex(l.rest)
	if at == nil {
		fail("a comment is never closed")
	}
	l.afterTag(l.take(at[1])[at[0]:])
}

func (l *lexer) raw() {
	l.take(len(rawStart.FindString(l.rest)))
	at := rawEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		fail("a raw block is never closed")
	}
	opener, closer := l.rest[at[2]:at[3]], l.rest[at[4]:at[5]]
	l.data(at[0], opener)
	l.take(at[1] - at[0])
	l.afterTag(closer)
}

func (l *lexer) tag(opener string) {
	l.emit(symbolToken, opener)
	for openBraces := 0; ; {
		l.skipSpace()
		if closer := tagEnds[opener[1]].FindString(l.rest); closer != "" && openBraces == 0 {
			l.emit(symbolToken, closer[len(closer)-2:])
			l.afterTag(l.take(len(closer)))
			return
		}
		switch l.word() {
		case "{":
			openBraces++
		case "}":
			openBraces--
		}
	}
}

// word emits the next token inside a tag, and returns its source.
func (l *lexer) word() string {
	for _, candidate := range tagTokens {
		if found := candidate.pattern.FindString(l.rest); found != "" {
			l.emit(candidate.kind, found)
			return l.take(len(found))
		}
	}
	if l.rest == "" {
		fail("a tag is never closed")
	}
	r, _ := utf8.DecodeRuneInString(l.rest)
	fail("unexpected %q", r)
	return ""
}

var stringEscape = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|[\n\\'"abfnrtv])`)

// unquote reads a string literal. As in Python, an unknown escape stays as written.
func unquote(literal string) string {
	return stringEscape.ReplaceAllStringFunc(literal[1:len(literal)-1], func(escape string) string {
		if escape[1] == '\n' {
			return ""
		}
		if k := strings.IndexByte(`\'"abfnrtv`, escape[1]); k >= 0 {
			return "\\'\"\a\b\f\n\r\t\v"[k : k+1]
		}
		digits, base := escape[2:], 16
		if escape[1] <= '7' {
			digits, base = escape[1:], 8
		}
		code, _ := strconv.ParseInt(digits, base, 32) // Too large gives U+FFFD.
		return string(rune(code))
	})
}
