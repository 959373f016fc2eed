package parser

import (
	"strings"

	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

// section is a part of the output.
type section uint8

const (
	inContent section = iota
	inReasoning
	inCall
)

// sink takes what a splitter finds, in order.
type sink interface {
	text(in section, text string)
	// leave says that a marker has ended a section.
	leave(in section)
}

type discarder struct{}

func (discarder) text(section, string) {}
func (discarder) leave(section)        {}

var discard sink = discarder{}

// splitter cuts output into sections and ends it at a stop string. A copy is an
// independent splitter. Text passes four filters, each of which may hold some:
// whole characters, spelled markers, the section's label, stop strings.
type splitter struct {
	*Rules
	tokens  int
	section section

	decoder       tokenizer.Decoder
	partialMarker string
	// label is dropped if the section starts with it; labelSeen bytes have.
	label     string
	labelSeen int
	stopState int32
	matched   string
}

// Next makes a splitter the engine's stop rule.
func (s splitter) Next(token int32) (messages.StopRule, string) {
	s.push(token, discard)
	return s, s.matched
}

func (s *splitter) push(token int32, out sink) {
	s.tokens++
	if m, ok := s.dialect.byToken[token]; ok && s.heeds(m) {
		s.flush(out)
		s.cross(m, out)
		return
	}
	if s.skips(token) {
		return
	}
	var text string
	s.decoder, text = s.decoder.Next(token)
	s.findMarkers(text, out)
}

// flush lets go of all held text.
func (s *splitter) flush(out sink) {
	held := s.partialMarker + s.decoder.Flush()
	s.partialMarker, s.decoder = "", s.start.decoder
	s.dropLabel(held, out)
	s.flushSection(out)
}

func (s *splitter) flushSection(out sink) {
	held := s.label[:s.labelSeen]
	s.label, s.labelSeen = "", 0
	s.findStop(held, out)
	if s.stopState != 0 {
		out.text(inContent, s.stops.states[s.stopState].prefix)
		s.stopState = 0
	}
}

// cross changes section. A marker that makes no sense where it is vanishes.
func (s *splitter) cross(m marker, out sink) {
	switch {
	case s.matched != "":
	case m == openCall:
		s.enter(inCall, "", out)
	case m == closeCall && s.section == inCall:
		s.enter(inContent, "", out)
	case m == openReasoning && s.section != inCall:
		s.enter(inReasoning, s.dialect.reasoning.label, out)
	case m == closeReasoning && s.section == inReasoning:
		s.enter(inContent, s.dialect.reasoning.gap, out)
	}
}

func (s *splitter) enter(next section, label string, out sink) {
	out.leave(s.section)
	s.section, s.label = next, label
}

func (s *splitter) findMarkers(text string, out sink) {
	text, s.partialMarker = s.partialMarker+text, ""
	for at := 0; at < len(text) && len(s.dialect.spelled) > 0; at++ {
		for _, m := range s.dialect.spelled {
			if !s.heeds(m.marker) {
				continue
			}
			if strings.HasPrefix(text[at:], m.text) {
				s.dropLabel(text[:at], out)
				s.flushSection(out)
				s.cross(m.marker, out)
				s.findMarkers(text[at+len(m.text):], out)
				return
			}
			if strings.HasPrefix(m.text, text[at:]) {
				text, s.partialMarker = text[:at], text[at:]
				break
			}
		}
	}
	s.dropLabel(text, out)
}

func (s *splitter) dropLabel(text string, out sink) {
	if s.label != "" {
		text = s.label[:s.labelSeen] + text
		if len(text) < len(s.label) && strings.HasPrefix(s.label, text) {
			s.labelSeen = len(text)
			return
		}
		var found bool
		if text, found = strings.CutPrefix(text, s.label); found && s.label == s.dialect.reasoning.label {
			s.section = inReasoning
		}
		s.label, s.labelSeen = "", 0
	}
	s.findStop(text, out)
}

func (s *splitter) findStop(text string, out sink) {
	if text == "" || s.matched != "" {
		return
	}
	if s.stops == nil || s.section != inContent {
		out.text(s.section, text)
		return
	}
	held := s.stops.states[s.stopState].prefix
	for i := range len(text) {
		s.stopState = s.stops.next(s.stopState, text[i])
		if match := s.stops.states[s.stopState].match; match != "" && s.tokens > s.options.MinTokens {
			text = held + text[:i+1]
			if !s.options.KeepStop {
				text = strings.TrimSuffix(text, match)
			}
			s.matched, s.stopState = match, 0
			out.text(inContent, text)
			return
		}
	}
	out.text(inContent, strings.TrimSuffix(held+text, s.stops.states[s.stopState].prefix))
}
