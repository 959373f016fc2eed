package incident

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"

	"troupe/tracing"
	"troupe/tracing/output"
)

// A panic's message may quote what was being handled, and a stack shows arguments, which
// may be token ids. Only the front's requests and handlers ever have text. So their
// messages are left out, and all others lose their numbers and whatever they quote.

// unnamedCrash is the cause of a fatal error, whose words the runtime prints before its report begins.
const unnamedCrash = "a fatal error of the Go runtime, such as a lack of memory; the log has its message"

// leftOut stands for a message that may have had a client's text.
const leftOut = "(message left out; the log has it)"

var (
	// panicMessage splits a line before the message of a panic, in the front or in a child.
	panicMessage = regexp.MustCompile(`(?s)^(.*?(?:panic: |internal error in .*?, line \d+: ))(.*)$`)
	// ownMessage is one of the Go runtime's, or of fault injection.
	ownMessage = regexp.MustCompile(`^(runtime error: |injected fault in |assignment to entry in nil map)`)
	quotation  = regexp.MustCompile(`(?s)["{].*`)
	number     = regexp.MustCompile(`\b(0x[0-9a-f]+|\d+)\b`)
	// tokenIDs matches a list of numbers, or one that is called a token.
	tokenIDs = regexp.MustCompile(`\[\d[\d ,]*\]|\b(?:token|id) \d+`)
	// call is a stack's line for a function, and register a signal's line for one of those.
	call     = regexp.MustCompile(`^(\S+)\([^()]*\)$`)
	register = regexp.MustCompile(`^\w+\s+0x[0-9a-f]+$`)
	// memoryWord is a word of a dump, or an argument in a line that was cut. An offset in a
	// function follows a plus, and an address follows its name and an equals sign.
	memoryWord = regexp.MustCompile(`(^|[^+=])\b0x[0-9a-f]+`)
)

func withoutNumbers(text string) string { return number.ReplaceAllString(text, "N") }

// Cause returns what may be kept of the cause of an incident.
func Cause(detail *tracing.Incident) string {
	if detail.Violation != nil {
		// The checker names requests, blocks and positions, and never a token.
		return detail.Cause
	}
	return redactLine(detail.Cause, detail.Scope == tracing.ScopeRequest || detail.Scope == ScopeFront)
}

func redactLine(line string, mayHaveText bool) string {
	parts := panicMessage.FindStringSubmatch(line)
	switch {
	case parts == nil:
		return tokenIDs.ReplaceAllStringFunc(line, withoutNumbers)
	case mayHaveText && !ownMessage.MatchString(parts[2]):
		return parts[1] + leftOut
	}
	return parts[1] + withoutNumbers(quotation.ReplaceAllString(parts[2], "..."))
}

// Stack returns a stack, or what a child printed, without arguments, registers or token ids.
func Stack(text string) string {
	var kept []string
	for line := range strings.SplitSeq(text, "\n") {
		if register.MatchString(line) {
			continue
		}
		line = call.ReplaceAllString(line, "$1(...)")
		line = memoryWord.ReplaceAllString(line, "${1}N")
		kept = append(kept, redactLine(line, false))
	}
	return strings.Join(kept, "\n")
}

// FrontCrash returns what may be kept of the Go runtime's report of the front's crash.
func FrontCrash(report string) (cause, stack string) {
	first := cmp.Or(output.Read(strings.NewReader(report), func(string) {}).Cause(), unnamedCrash)
	// A panic's message may have many lines, but the runtime indents all after the first.
	if at := strings.Index(report, "\ngoroutine "); at >= 0 {
		stack = Stack(report[at+1:])
	}
	return Cause(&tracing.Incident{Scope: ScopeFront, Cause: first}), stack
}

// Transitions returns a line for each record.
func Transitions(records []tracing.Record) (lines []string) {
	for _, record := range records {
		record.Detail = withoutText(record.Detail)
		lines = append(lines, record.Time.UTC().Format("15:04:05.000000 ")+record.String())
	}
	return lines
}

// withoutText returns a copy of a detail with every plain string emptied, such as an id or
// a cause. Our own words, like states and reasons, have types of their own.
func withoutText(detail tracing.Detail) tracing.Detail {
	if detail == nil {
		return nil
	}
	copied := reflect.New(reflect.TypeOf(detail).Elem())
	copied.Elem().Set(reflect.ValueOf(detail).Elem())
	for field, value := range copied.Elem().Fields() {
		if field.Type == reflect.TypeFor[string]() {
			value.SetZero()
		}
	}
	return copied.Interface().(tracing.Detail)
}
