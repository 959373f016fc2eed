package incident

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"troupe/tracing/report"
)

// A story is told with only so much of each list. The file has the rest.
const (
	toldRequests    = 16
	toldTransitions = 24
	toldStackLines  = 40
)

// flagColumns is how wide a line of flags may grow.
const flagColumns = 118

// page is text in the making.
type page struct{ strings.Builder }

// line adds one. A file may come from anyone, so it gets no control character through to a terminal.
func (p *page) line(format string, values ...any) {
	p.WriteString(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) && r != '\t' {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, values...)))
	p.WriteByte('\n')
}

// list adds lines under a title, if there are any.
func (p *page) list(title string, lines []string) {
	if len(lines) > 0 {
		p.line("")
		p.line("%s:", title)
	}
	for _, line := range lines {
		p.line("  %s", line)
	}
}

func first(lines []string, count int) []string {
	if len(lines) <= count {
		return lines
	}
	return append(lines[:count:count], fmt.Sprintf("and %d more in the file", len(lines)-count))
}

func last(lines []string, count int) []string { return lines[max(0, len(lines)-count):] }

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// Tell returns the story as text.
func (s *Story) Tell() string {
	var p page
	when := s.Time.UTC().Format("2006-01-02 15:04:05.000 MST")
	if s.Scope == ScopeFront {
		p.line("The server died. Its last sign of life was at %s.", when)
	} else {
		p.line("Incident %d, of %s scope, at %s", s.ID, s.Scope, when)
	}
	if s.Engine != nil && s.hasSeveralEngines() {
		p.line("Engine:   %d", *s.Engine)
	}
	p.line("Cause:    %s", s.Cause)
	if outcome := s.outcome(); outcome != "" {
		p.line("Outcome:  %s", outcome)
	}
	p.line("Build:    troupe %s (%s)", s.Server.Version, s.Server.Build)
	p.line("Server:   pid %d, up for %s", s.Server.PID, s.Time.Sub(s.Server.Started).Round(time.Second))
	p.list("Flags", s.flags())
	p.list(fmt.Sprintf("Live requests (%d)", len(s.Requests)), first(s.requests(), toldRequests))
	p.list("Stack", first(linesOf(s.Stack), toldStackLines))
	p.list("The child's last output", first(linesOf(s.Output), toldStackLines))
	p.list("History of what the violation names", last(s.History, toldTransitions))
	p.list("Last transitions", last(s.Transitions, toldTransitions))
	return p.String()
}

func (s *Story) hasSeveralEngines() bool {
	return cmp.Or(s.Server.Flags["data-parallel-size"], "1") != "1"
}

func (s *Story) outcome() string {
	took := time.Duration(s.RecoverySeconds * float64(time.Second)).Round(10 * time.Microsecond)
	switch s.Outcome {
	case report.Recovered:
		return fmt.Sprintf("recovered in %s", took)
	case report.Failed:
		return fmt.Sprintf("the engine gave up after %s", took)
	case report.Open:
		return fmt.Sprintf("still recovering after %s, when the file was written", took)
	}
	if s.Request != 0 {
		return fmt.Sprintf("request %d was started over", s.Request)
	}
	return string(s.Outcome)
}

func (s *Story) flags() (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Server.Flags)) {
		flag := "--" + name + " " + s.Server.Flags[name]
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(flag) < flagColumns {
			lines[last] += " " + flag
		} else {
			lines = append(lines, flag)
		}
	}
	return lines
}

func (s *Story) requests() (lines []string) {
	for _, r := range s.Requests {
		state := string(r.State)
		if s.hasSeveralEngines() {
			state += fmt.Sprintf(" in engine %d", r.Engine)
		}
		lines = append(lines, fmt.Sprintf("request %d: %s, %d prompt and %d output tokens, %.1f s old, trace %s",
			r.Number, state, r.PromptTokens, r.OutputTokens, s.Time.Sub(r.Arrived).Seconds(), r.TraceID))
	}
	return lines
}
