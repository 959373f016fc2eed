package parser

import (
	"regexp"
	"strings"
	"unicode"

	"troupe/http/internal/jsonvalue"
)

// openString reports whether a string starts here, and enters it if so.
func (a *arguments) openString(isKey bool) bool {
	for _, quote := range []string{a.quote, `"`, `'`} {
		rest, ok := strings.CutPrefix(a.unread, quote)
		if !ok || quote == "" {
			continue
		}
		a.unread, a.closer, a.state = rest, quote, a.inString
		a.isKey, a.streams = isKey, !isKey && a.schema.allows(typeString)
		if a.streams {
			a.out = append(a.out, '"')
		}
		return true
	}
	return false
}

func (a *arguments) inString() bool {
	switch {
	case a.undecided(a.closer):
		return false
	case strings.HasPrefix(a.unread, a.closer):
		a.unread = a.unread[len(a.closer):]
		a.closeString()
	case a.peek() == '\\' && a.closer != a.quote:
		return a.inEscape()
	case a.peek() == '}' || a.peek() == ']' || a.brackets.Len() > 0 && unicode.IsSpace(a.peek()):
		a.brackets.WriteString(a.take())
	default:
		a.addToString(a.take())
	}
	return true
}

// dropOwnBrackets takes from the end of an unclosed string those brackets that close
// the call and the containers around the string.
func (a *arguments) dropOwnBrackets(tail string) {
	held := strings.TrimSuffix(strings.TrimRightFunc(a.brackets.String(), unicode.IsSpace), tail)
	for _, around := range a.open {
		held = strings.TrimSuffix(strings.TrimRightFunc(held, unicode.IsSpace), string(around.closer))
	}
	a.brackets.Reset()
	a.brackets.WriteString(held)
}

// addToString adds the held brackets and text.
func (a *arguments) addToString(text string) {
	text = a.brackets.String() + text
	a.brackets.Reset()
	if !a.streams {
		a.word.WriteString(text)
		return
	}
	quoted := jsonvalue.AppendQuoted(nil, text)
	a.out = append(a.out, quoted[1:len(quoted)-1]...)
}

func (a *arguments) closeString() {
	a.addToString("")
	a.closer = ""
	switch {
	case a.isKey:
		a.endKey(a.word.String())
		a.state = a.afterQuotedKey
	case a.streams:
		a.out = append(a.out, '"')
		a.state = a.betweenItems
	default:
		a.endScalar(a.schema.quoted(a.word.String()))
	}
}

var (
	// An escape is JSON's, with a surrogate pair counting as one.
	escapePattern = regexp.MustCompile(`^\\(?:["\\/bfnrt]|u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})|u(?i:[\da-f]{4}))`)
	// A partial escape is one that more input could complete or lengthen.
	partialEscapePattern = regexp.MustCompile(`^\\(?:u(?i:[\da-f]{0,3})|u(?i:d[89ab][\da-f]{2})(?:\\(?:u(?i:[\da-f]{0,3}))?)?)?$`)
)

// inEscape keeps a backslash that starts no escape, as in a Windows path.
func (a *arguments) inEscape() bool {
	if !a.ended && partialEscapePattern.MatchString(a.unread) {
		return false
	}
	escape := escapePattern.FindString(a.unread)
	if value, err := jsonvalue.Parse([]byte(`"` + escape + `"`)); escape != "" && err == nil {
		a.unread = a.unread[len(escape):]
		a.addToString(value.Text())
		return true
	}
	if strings.HasPrefix(a.unread, `\'`) {
		a.take()
	}
	a.addToString(a.take())
	return true
}
