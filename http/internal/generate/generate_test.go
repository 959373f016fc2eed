package generate

import (
	"context"
	"errors"
	"testing"

	"troupe/http/internal/text/parser"
	"troupe/messages"
)

// plainCaller has no body and no connection.
type plainCaller struct{ ctx context.Context }

func (c plainCaller) Origin() Origin           { return Origin{Context: c.ctx} }
func (c plainCaller) Working() context.Context { return c.ctx }
func (plainCaller) BodyErr() error             { return nil }
func (plainCaller) Reserve(int, int) error     { return nil }
func (plainCaller) ReleaseBody()               {}
func (plainCaller) Started(*Run)               {}
func (plainCaller) KeepAlive() error           { return nil }

// wholeStream gives one output, which ends it.
type wholeStream struct{ output messages.Output }

func (s wholeStream) Next(context.Context) (messages.Output, error) { return s.output, nil }
func (wholeStream) Cancel()                                         {}

func TestAChatRunsWithoutHTTP(t *testing.T) {
	model, err := Load(Config{Dir: "../../../testdata/gemma-4-mini", Model: messages.Model{VocabularySize: 2048}, ReasoningParser: "gemma4"})
	if err != nil {
		t.Fatal(err)
	}
	answer := func(maxTokens int, ending messages.Ending) ([]Delta, error) {
		output := messages.Output{Tokens: model.Tokenizer.Encode("<|channel>thought\nHm.<channel|>Hi<turn|>", false), Ending: &ending}
		service := &Service{Model: model, ContextTokens: 64, Submit: func([]messages.Request) ([]messages.Stream, error) {
			return []messages.Stream{wholeStream{output}}, nil
		}}
		ctx, closeAccount := model.Budget().Open(t.Context())
		defer closeAccount()
		chat := &Chat{Messages: []Message{{Role: "user", Text: "Hello"}}}
		run, err := service.StartChat(plainCaller{ctx}, "id", chat, Options{Choices: 1, MaxTokens: maxTokens})
		if err != nil {
			return nil, err
		}
		return run.Whole()
	}

	deltas, err := answer(20, messages.Ending{Reason: messages.ReasonStop})
	if err != nil || parser.Join(deltas[0].Events, parser.Reasoning) != "Hm." || parser.Join(deltas[0].Events, parser.Content) != "Hi" {
		t.Errorf("got %+v, %v", deltas, err)
	}
	_, err = answer(100, messages.Ending{Reason: messages.ReasonStop})
	if refusal, ok := errors.AsType[*RequestError](err); !ok || refusal.Param != "input_tokens" {
		t.Errorf("a reply that cannot fit gave %v", err)
	}
	_, err = answer(20, messages.Ending{Reason: messages.ReasonAbort, Cause: "stopping"})
	if cut, ok := errors.AsType[*EngineError](err); !ok || cut.Reason != messages.ReasonAbort {
		t.Errorf("an aborted choice gave %v", err)
	}
}
