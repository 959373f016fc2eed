package parser

import (
	"strings"
	"unicode"
)

// Kind says what an event's text is.
type Kind uint8

// The kinds of event.
const (
	Content Kind = iota
	Reasoning
	// CallName opens a tool call with its whole name.
	CallName
	// CallArguments adds to the open call's arguments. By the next event of
	// another kind, or the end, they are a complete JSON object.
	CallArguments
)

// Event is the next piece of a reply. Its text is valid UTF-8 and not empty.
type Event struct {
	Kind Kind
	Text string
}

// Join returns the text of the events of one kind.
func Join(events []Event, kind Kind) string {
	var text strings.Builder
	for _, event := range events {
		if event.Kind == kind {
			text.WriteString(event.Text)
		}
	}
	return text.String()
}

// Parser reads one output.
type Parser struct {
	splitter splitter
	// call is the one being read, or nil.
	call                   *call
	calls, reasoningTokens int
	// Whitespace is held until it is known not to end the reasoning, or to stand
	// next to a call.
	contentSpace, reasoningSpace strings.Builder
	hasContent                   bool

	events []Event
	// last is the text of the last event, which may still grow.
	last strings.Builder
}

// NewParser returns a parser at the start of an output.
func (r *Rules) NewParser() *Parser { return &Parser{splitter: r.start} }

// Push reads tokens and returns the events that they settle.
func (p *Parser) Push(tokens []int32) []Event {
	p.read(tokens)
	return p.take()
}

func (p *Parser) read(tokens []int32) {
	for _, token := range tokens {
		if p.splitter.push(token, p); p.splitter.section == inReasoning {
			p.reasoningTokens++
		}
	}
}

// End reads the last tokens, closes an open call and returns all that was held.
// Cut says that the model did not choose to stop, so that half a call's name is
// not malformed.
func (p *Parser) End(tokens []int32, cut bool) []Event {
	p.read(tokens)
	p.splitter.flush(p)
	if p.splitter.section == inCall && (!cut || p.call != nil && p.call.arguments != nil) {
		p.endCall(cut)
	}
	if p.calls == 0 {
		p.emit(Content, p.contentSpace.String())
	}
	return p.take()
}

// Stopped returns the stop string that ended the content, or "".
func (p *Parser) Stopped() string { return p.splitter.matched }

// Calls returns how many calls have been opened.
func (p *Parser) Calls() int { return p.calls }

// ReasoningTokens returns how many tokens were spent on reasoning.
func (p *Parser) ReasoningTokens() int { return p.reasoningTokens }

func (p *Parser) text(in section, text string) {
	switch in {
	case inContent:
		p.content(text)
	case inReasoning:
		p.emit(Reasoning, holdSpace(&p.reasoningSpace, text))
	case inCall:
		p.readCall(text)
	}
}

func (p *Parser) leave(in section) {
	if in == inCall {
		p.endCall(false)
	}
}

func (p *Parser) content(text string) {
	if p.splitter.options.Calls != CallsAsText {
		text = holdSpace(&p.contentSpace, text)
	}
	if p.calls > 0 && !p.hasContent {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	p.hasContent = p.hasContent || text != ""
	p.emit(Content, text)
}

// holdSpace returns held and text up to their last visible character, and
// leaves the rest in held.
func holdSpace(held *strings.Builder, text string) (settled string) {
	visible := strings.TrimRightFunc(text, unicode.IsSpace)
	if visible != "" {
		settled = held.String() + visible
		held.Reset()
	}
	held.WriteString(text[len(visible):])
	return settled
}

func (p *Parser) emit(kind Kind, text string) {
	if text == "" {
		return
	}
	if n := len(p.events); n == 0 || p.events[n-1].Kind != kind {
		p.events = append(p.events, Event{Kind: kind})
		p.last.Reset()
	}
	p.last.WriteString(text)
	p.events[len(p.events)-1].Text = p.last.String()
}

func (p *Parser) take() []Event {
	events := p.events
	p.events = nil
	return events
}
