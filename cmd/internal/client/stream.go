package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"
)

// The routes that generate.
const (
	CompletionsPath = "/v1/completions"
	ChatPath        = "/v1/chat/completions"
)

// Request is a completion if it has a Prompt, and a chat if it has Messages.
type Request struct {
	// ID goes in the X-Request-Id header.
	ID string `json:"-"`
	// OnChunk, if set, is called after each chunk with how many have come.
	OnChunk func(chunks int) `json:"-"`
	// OnText, if set, is called with the text of each chunk that has a choice.
	OnText func(Text) `json:"-"`
	// Extra, if set, is a JSON object whose fields join those below, or replace them.
	Extra json.RawMessage `json:"-"`

	Model string `json:"model,omitempty"`
	// Prompt is a JSON string or list of token ids.
	Prompt              json.RawMessage `json:"prompt,omitempty"`
	Messages            []Message       `json:"messages,omitempty"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	Temperature         *float64        `json:"temperature,omitempty"`
	Seed                *int64          `json:"seed,omitempty"`
	RepetitionPenalty   float64         `json:"repetition_penalty,omitempty"`
	IgnoreEOS           bool            `json:"ignore_eos,omitempty"`
	Logprobs            bool            `json:"logprobs,omitempty"`
	TopLogprobs         int             `json:"top_logprobs,omitempty"`
	ReturnTokenIDs      bool            `json:"return_token_ids,omitempty"`
}

// Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Text is what one chunk adds to an answer.
type Text struct {
	// Reasoning comes before Content. Either may be empty.
	Reasoning, Content string
}

// Ask returns a chat of one question.
func Ask(question string) []Message { return []Message{{Role: "user", Content: question}} }

// Reply is a stream that has ended.
type Reply struct {
	// Chunks has the time from sending the request to each chunk with a choice.
	Chunks []time.Duration
	// Usage is zero if the server reported none.
	Usage Usage
	IDs   []int32
	// Scores has, for each position of a chat, the best log-probabilities.
	Scores   [][]float64
	finished bool
}

// Usage is the server's count of tokens.
type Usage struct {
	PromptTokens int `json:"prompt_tokens"`
	OutputTokens int `json:"completion_tokens"`
}

// Gaps returns the time between each chunk and the next.
func (r Reply) Gaps() (gaps []time.Duration) {
	for i := 1; i < len(r.Chunks); i++ {
		gaps = append(gaps, r.Chunks[i]-r.Chunks[i-1])
	}
	return gaps
}

// body returns the JSON of r, which asks for a stream with its usage.
func (r Request) body() ([]byte, error) {
	own, err := json.Marshal(struct {
		Request
		Stream  bool            `json:"stream"`
		Options map[string]bool `json:"stream_options"`
	}{r, true, map[string]bool{"include_usage": true}})
	if err != nil || len(r.Extra) == 0 {
		return own, err
	}
	var fields, extra map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(own, &fields), json.Unmarshal(r.Extra, &extra)); err != nil {
		return nil, err
	}
	maps.Copy(fields, extra)
	return json.Marshal(fields)
}

// Stream sends request to path and reads the answer to its end.
func (c *Client) Stream(ctx context.Context, path string, request Request) (reply Reply, err error) {
	body, err := request.body()
	if err != nil {
		return reply, err
	}
	sent := time.Now()
	events, err := c.send(ctx, path, body, request.ID)
	if err != nil {
		return reply, err
	}
	err = reply.read(events, sent, request)
	return reply, errors.Join(err, events.Close())
}

func (r *Reply) read(events io.Reader, sent time.Time, request Request) error {
	const longestEventBytes = 64 << 20
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, longestEventBytes)
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !isData || len(data) == 0 || string(data) == "[DONE]" {
			continue
		}
		if err := r.add(data, time.Since(sent), request.OnText); err != nil {
			return err
		}
		if request.OnChunk != nil {
			request.OnChunk(len(r.Chunks))
		}
	}
	if lines.Err() == nil && !r.finished {
		return errors.New("the stream ended with no finish reason")
	}
	return lines.Err()
}

type chunk struct {
	Error   *json.RawMessage
	Usage   *Usage
	Choices []struct {
		FinishReason string  `json:"finish_reason"`
		IDs          []int32 `json:"token_ids"`
		// Text is a completion's, and Delta a chat's. Servers have two names for reasoning.
		Text  string
		Delta struct {
			Content, Reasoning string
			ReasoningContent   string `json:"reasoning_content"`
		}
		Logprobs struct {
			Content []struct {
				Top []struct{ Logprob float64 } `json:"top_logprobs"`
			}
		}
	}
}

func (r *Reply) add(data []byte, at time.Duration, onText func(Text)) error {
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return fmt.Errorf("read a chunk: %w", err)
	}
	if c.Error != nil {
		return fmt.Errorf("the stream ended with an error: %s", *c.Error)
	}
	if c.Usage != nil {
		r.Usage = *c.Usage
	}
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	r.Chunks = append(r.Chunks, at)
	r.IDs = append(r.IDs, choice.IDs...)
	r.finished = r.finished || choice.FinishReason != ""
	if onText != nil {
		onText(Text{Reasoning: cmp.Or(choice.Delta.Reasoning, choice.Delta.ReasoningContent), Content: choice.Text + choice.Delta.Content})
	}
	for _, position := range choice.Logprobs.Content {
		var best []float64
		for _, candidate := range position.Top {
			best = append(best, candidate.Logprob)
		}
		r.Scores = append(r.Scores, best)
	}
	return nil
}
