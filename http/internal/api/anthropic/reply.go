// Package anthropic serves Anthropic's Messages API over the chat pipeline.
//
// A reply is a list of blocks, each a run of thinking or text, or one tool call.
// A stream ends with message_stop or with one error event.
package anthropic

import (
	"encoding/json"
	"net/http"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/text/parser"
	"troupe/messages"
)

type message struct {
	ID      string  `json:"id"`
	Type    string  `json:"type"`
	Role    string  `json:"role"`
	Model   string  `json:"model"`
	Content []block `json:"content"`
	ending
	Usage usage `json:"usage"`
}

type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

type usage struct {
	// InputTokens is the prompt without CacheReadTokens, since clients add them up.
	InputTokens int `json:"input_tokens"`
	// CacheWriteTokens are those billed as written, so none. It and CacheReadTokens are
	// nil unless the server shows cached tokens.
	CacheWriteTokens *int `json:"cache_creation_input_tokens,omitempty"`
	CacheReadTokens  *int `json:"cache_read_input_tokens,omitempty"`
	OutputTokens     int  `json:"output_tokens"`
}

type block struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text,omitempty"`
	Thinking  *string         `json:"thinking,omitempty"`
	Signature *string         `json:"signature,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
}

// newBlock returns the block that event opens. Text is its text so far.
func newBlock(event parser.Event, text string) block {
	switch event.Kind {
	case parser.Content:
		return block{Type: "text", Text: &text}
	case parser.Reasoning:
		return block{Type: "thinking", Thinking: &text, Signature: new("")}
	}
	return block{Type: "tool_use", ID: wire.NewID("toolu_"), Name: event.Text, Input: json.RawMessage("{}")}
}

// Create serves /v1/messages.
func Create(s *generate.Service, x *wire.Exchange) error {
	reply := message{ID: x.ReplyID("msg_"), Type: "message", Role: "assistant", Model: s.Name(), Content: []block{}}
	streamed := x.Body.Get("stream").Bool(false)
	run, err := s.StartChat(x, reply.ID, readChat(x.Body), readOptions(s, x))
	if err != nil {
		return err
	}
	if streamed {
		return stream(s, x, run, reply)
	}
	deltas, err := run.Whole()
	if err != nil {
		return err
	}
	for _, event := range deltas[0].Events {
		if event.Kind == parser.CallArguments {
			reply.Content[len(reply.Content)-1].Input = json.RawMessage(event.Text)
		} else {
			reply.Content = append(reply.Content, newBlock(event, event.Text))
		}
	}
	reply.ending = newEnding(deltas[0].Finish)
	reply.Usage = newUsage(s, run)
	return x.Reply(reply)
}

func newEnding(finish *generate.Finish) ending {
	end := ending{StopReason: new("end_turn")}
	switch {
	case finish.Reason == messages.ReasonLength:
		*end.StopReason = "max_tokens"
	case finish.Called:
		*end.StopReason = "tool_use"
	case finish.StopString != "":
		*end.StopReason = "stop_sequence"
	}
	if finish.StopString != "" {
		end.StopSequence = &finish.StopString
	}
	return end
}

func newUsage(s *generate.Service, run *generate.Run) usage {
	used := run.Usage()
	u := usage{InputTokens: used.PromptTokens, OutputTokens: used.OutputTokens}
	if s.ShowCachedTokens {
		u.InputTokens -= used.CachedTokens
		u.CacheWriteTokens = new(0)
		u.CacheReadTokens = &used.CachedTokens
	}
	return u
}

// CountTokens serves /v1/messages/count_tokens.
func CountTokens(s *generate.Service, x *wire.Exchange) error {
	prompt, err := s.ChatPrompt(x, readChat(x.Body), nil)
	if err != nil {
		return err
	}
	return x.Reply(map[string]int{"input_tokens": len(prompt.Tokens)})
}

// Failure is an error reply or event in Anthropic's shape.
type Failure struct {
	Type  string     `json:"type"`
	Error wire.Error `json:"error"`
}

// NewFailure gives failure the type that Anthropic has for its status.
func NewFailure(failure *wire.Error) Failure {
	f := Failure{Type: "error", Error: *failure}
	if failure.Param != nil && *failure.Param == "input_tokens" {
		// These words make Claude Code compact the conversation and try again.
		f.Error.Message = "prompt is too long: " + failure.Message
	}
	switch status := failure.Status; {
	case status == http.StatusNotFound:
		f.Error.Type = "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		f.Error.Type = "request_too_large"
	case status == http.StatusTooManyRequests:
		f.Error.Type = "rate_limit_error"
	case status == http.StatusServiceUnavailable:
		f.Error.Type = "overloaded_error"
	case status >= http.StatusInternalServerError:
		f.Error.Type = "api_error"
	default:
		f.Error.Type = "invalid_request_error"
	}
	return f
}
