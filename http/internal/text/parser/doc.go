// Package parser turns a model's tokens into reasoning, content and tool calls.
//
// There is one machine, fed a token at a time. A whole reply is the join of a
// stream's events, so the two cannot differ, and no event is ever taken back:
// text that may yet prove to be half a character, a marker or a stop string is
// held until that is known.
//
// The machine has two layers. The splitter is a pure value that finds the
// sections and the stop strings. The engine runs a copy of it as the request's
// stop rule, which is why both agree on where a reply ends. The Parser adds what
// only the reader needs: trimming, and turning calls into JSON.
package parser
