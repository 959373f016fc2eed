package actors

import (
	"slices"
	"testing"

	"troupe/messages"
)

// hangingGrammar holds up its request's actor at the first token. It allows every token.
type hangingGrammar struct{ hangingStop }

func (hangingGrammar) Mask() messages.Mask { return nil }

func (g hangingGrammar) Next(token int32) (messages.Constraint, bool) {
	g.hangingStop.Next(token)
	return nil, true
}

// Hashing a reply's prompts may take long. A stop rule that hangs stands in for that.
func TestRequestThatMayBeSlowDelaysNoOther(t *testing.T) {
	short := messages.Request{Prompt: []int32{0}, MaxTokens: 2, Engine: new(0)}
	long := messages.Request{Prompt: make([]int32, 3000), MaxTokens: 1}
	for name, reply := range map[string]func(hangingStop) []messages.Request{
		"a grammar": func(hang hangingStop) []messages.Request {
			slow := short
			slow.Constraint = hangingGrammar{hang}
			return []messages.Request{slow}
		},
		"a list of prompts": func(hang hangingStop) []messages.Request {
			slow := short
			slow.Stop = hang
			return append([]messages.Request{slow}, slices.Repeat([]messages.Request{long}, 3)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, _ := startTwo(t)
			mustBeReady(t, e)
			hang := hangingStop{reached: make(chan struct{}), released: make(chan struct{})}
			defer close(hang.released)
			if _, err := e.SubmitAll(reply(hang)); err != nil {
				t.Fatal(err)
			}
			<-hang.reached
			expectWholeAnswer(t, openOn(t, e, 0, 0))
		})
	}
}
