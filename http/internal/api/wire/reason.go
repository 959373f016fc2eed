package wire

import (
	"regexp"
	"strings"
	"unicode"
)

// formatVerb matches the place of one value in a format.
var formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)

// Reason returns the cause of the error for the log: the message without its fix and
// without any value, since a value may be the client's text. It is empty if nothing is left.
func (e *Error) Reason() string {
	cause, _, _ := strings.Cut(e.format, "; ")
	cause = formatVerb.ReplaceAllString(cause, "_")
	if !strings.ContainsFunc(cause, unicode.IsLetter) {
		return ""
	}
	return cause
}
