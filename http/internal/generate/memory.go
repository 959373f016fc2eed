package generate

import (
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// This file says how much memory each part of a request is counted as.

// Working memory, which a turn reserves.
const (
	// tokenizingPerByte covers a text that is one long word.
	tokenizingPerByte = 30
	decodingPerByte   = 3
	// inlinedPerByte covers rendering the JSON that inlining references adds to tools.
	inlinedPerByte = 32
)

// Memory that a request holds until it ends.
const (
	// choiceBytes covers a choice's actor, goroutine and parser.
	choiceBytes = 16 << 10
	tokenBytes  = 4
	sliceBytes  = 24
	// stopMatcherPerByte is the size of the matcher for each byte of a stop string.
	stopMatcherPerByte = 80
	// textCopies is how often a reply's text exists at once: in the parser's events,
	// joined, and as JSON.
	textCopies = 4
	// unreadTokens is how far a choice may run ahead of its client.
	unreadTokens = 256
)

// Bytes returns the memory of the prompt's tokens.
func (p Prompt) Bytes() int { return tokenBytes * cap(p.Tokens) }

// Bytes returns the memory of the options, which all choices share. Nil has none.
func (o *Options) Bytes() int {
	if o == nil {
		return 0
	}
	s := &o.Sampling
	bytes := tokenBytes*(cap(s.StopTokens)+cap(s.Allowed)+2*cap(s.Bias)) + stopMatcherPerByte*textBytes(o.Stops)
	for _, word := range s.BadWords {
		bytes += sliceBytes + tokenBytes*cap(word)
	}
	if o.Format != nil {
		// A spec has its source both as a tree and as text.
		bytes += 2 * o.Format.Source.MemoryBytes()
	}
	return bytes
}

// forgetText drops what only rendering needs.
func (c *Chat) forgetText() {
	c.Messages = nil
	c.Variables = jsonvalue.Value{}
	c.Template = ""
	for i := range c.Tools {
		c.Tools[i].Description = nil
	}
}

// toolBytes counts the schemas, which the parser needs. The grammar of calls
// has them as text too.
func (c *Chat) toolBytes() (bytes int) {
	for _, tool := range c.Tools {
		bytes += 4*sliceBytes + len(tool.Name) + tool.Parameters.MemoryBytes()
	}
	if c.ForcesCall() || c.limitsCalls() {
		bytes *= 2
	}
	return bytes + textBytes(c.AllowedTools) + len(c.ToolName) + len(c.Effort)
}

func textBytes(texts []string) (bytes int) {
	for _, text := range texts {
		bytes += len(text)
	}
	return bytes
}

// scoreBytes returns the memory of one token's score.
func scoreBytes(scoring messages.Scoring) int {
	if !scoring.Wanted {
		return 0
	}
	const withoutTop, candidateBytes = 64, 8
	return withoutTop + candidateBytes*scoring.Top
}

// choicesBytes returns what the choices need from the start. They share their
// prompt's scores.
func (r *Run) choicesBytes(requests []messages.Request) int {
	// The alternatives of one token become JSON together, and may be the whole vocabulary.
	const writtenCandidateBytes = 256
	sampling := r.options.Sampling
	bytes := writtenCandidateBytes * max(sampling.Logprobs.Top, sampling.PromptLogprobs.Top)
	for _, request := range requests {
		unreadBytes := min(request.MaxTokens, max(unreadTokens, r.service.StreamInterval)) * scoreBytes(request.Sampling.Logprobs)
		bytes += len(request.Prompt)*scoreBytes(request.Sampling.PromptLogprobs) + request.Choices*(choiceBytes+unreadBytes)
	}
	return bytes
}

// leastOutputBytes returns what a whole reply takes if every choice stops as soon
// as it may.
func leastOutputBytes(requests []messages.Request) (bytes int) {
	for _, request := range requests {
		tokens := request.Sampling.MinTokens
		if len(request.Sampling.StopTokens) == 0 && request.Stop == nil {
			tokens = request.MaxTokens
		}
		bytes += request.Choices * tokens * (2*tokenBytes + scoreBytes(request.Sampling.Logprobs))
	}
	return bytes
}

// spelledBytes returns the length of the tokens' text.
func (m *Model) spelledBytes(tokens []int32) (bytes int) {
	for _, token := range tokens {
		bytes += len(m.Tokenizer.Bytes(token))
	}
	return bytes
}

// keptBytes returns how much of an output stays in memory until the reply ends.
func (r *Run) keptBytes(output messages.Output) int {
	if !r.whole && !r.options.KeepsText {
		return 0
	}
	perToken := 2*tokenBytes + scoreBytes(r.options.Sampling.Logprobs)
	return len(output.Tokens)*perToken + textCopies*r.service.spelledBytes(output.Tokens)
}

// countUnsent counts the text since a choice's last event, which its parser may be
// holding back: white space, or a call's name or scalar.
func (r *Run) countUnsent(delta Delta) error {
	unsent := r.choices[delta.Choice].unsent
	if len(delta.Events) > 0 || delta.Finish != nil {
		unsent.Release()
		return nil
	}
	return unsent.Grow(r.service.spelledBytes(delta.Tokens))
}
