package wire

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
)

// formatVerb matches the place of one value in a format.
var formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)

// Reason returns the cause of the error for the log: the message without its fix and
// without any value, since a value may be the client's text. It is empty if nothing is left.
func (e *Error) Reason() string { return e.reason }

// reasonIn makes a reason of a message's format.
func reasonIn(format string) string {
	cause, _, _ := strings.Cut(format, "; ")
	cause = formatVerb.ReplaceAllString(cause, "_")
	if !strings.ContainsFunc(cause, unicode.IsLetter) {
		return ""
	}
	return cause
}

// about gives an error the reason that f is as format says. The reason names only the
// top-level field, since a key further down may be the client's text.
func (e *Error) about(f *Field, format string) *Error {
	subject := cmp.Or(f.Param(), "the body")
	if f.parent != nil && f.parent.parent != nil {
		subject = "a part of " + subject
	}
	e.reason = subject + " " + cmp.Or(reasonIn(format), "is not valid")
	return e
}
