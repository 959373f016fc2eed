package responses

import (
	"cmp"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// The states of a response and of its items.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
)

type response struct {
	ID         string      `json:"id"`
	Object     string      `json:"object"`
	CreatedAt  int64       `json:"created_at"`
	Model      string      `json:"model"`
	Status     string      `json:"status"`
	Error      *failure    `json:"error"`
	Incomplete *cutDetails `json:"incomplete_details"`
	Output     []*item     `json:"output"`
	Usage      *usage      `json:"usage"`
	settings
}

// settings repeat the request.
type settings struct {
	Instructions      jsonvalue.Value `json:"instructions"`
	PreviousID        jsonvalue.Value `json:"previous_response_id"`
	Metadata          jsonvalue.Value `json:"metadata"`
	Reasoning         jsonvalue.Value `json:"reasoning"`
	Text              jsonvalue.Value `json:"text"`
	Tools             jsonvalue.Value `json:"tools"`
	ToolChoice        jsonvalue.Value `json:"tool_choice"`
	ParallelToolCalls bool            `json:"parallel_tool_calls"`
	MaxOutputTokens   *int            `json:"max_output_tokens"`
	Temperature       float32         `json:"temperature"`
	TopP              float32         `json:"top_p"`
	Truncation        string          `json:"truncation"`
	Store             bool            `json:"store"`
}

type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type cutDetails struct {
	Reason string `json:"reason"`
}

type usage struct {
	InputTokens  int `json:"input_tokens"`
	InputDetails struct {
		CachedTokens int `json:"cached_tokens"`
		// CacheWriteTokens are those billed as written, so none. Clients require it.
		CacheWriteTokens int `json:"cache_write_tokens"`
	} `json:"input_tokens_details"`
	OutputTokens  int `json:"output_tokens"`
	OutputDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	TotalTokens int `json:"total_tokens"`
}

// item is a message, a stretch of reasoning or a tool call.
type item struct {
	ID        string `json:"id"`
	Type      string `json:"type"`
	Status    string `json:"status"`
	Role      string `json:"role,omitempty"`
	Content   []part `json:"content,omitzero"`
	Summary   []part `json:"summary,omitzero"`
	CallID    string `json:"call_id,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Execution says who runs a tool search.
	Execution string `json:"execution,omitempty"`
	// Arguments are an object for a tool search, and for a function its JSON in a string.
	Arguments *jsonvalue.Value `json:"arguments,omitempty"`
	Input     *string          `json:"input,omitempty"`
}

type part struct {
	Type        string `json:"type"`
	Text        string `json:"text"`
	Annotations none   `json:"annotations,omitzero"`
}

// none is a list that clients require and that is always empty here.
type none []struct{}

func newSettings(body *wire.Field, chat *generate.Chat, options generate.Options) settings {
	given := func(key string, unset jsonvalue.Value) jsonvalue.Value {
		if field := body.Get(key); field.Set() {
			return field.Value()
		}
		return unset
	}
	s := settings{
		Instructions: body.Get("instructions").Value(), Metadata: body.Get("metadata").Object(),
		PreviousID: body.Get("previous_response_id").Value(),
		Reasoning:  body.Get("reasoning").Value(), Text: body.Get("text").Value(),
		Tools: given("tools", jsonvalue.NewArray()), ToolChoice: given("tool_choice", jsonvalue.NewString("auto")),
		ParallelToolCalls: !chat.OneCall, Temperature: options.Sampling.Temperature, TopP: options.Sampling.TopP,
		Truncation: cmp.Or(body.Get("truncation").Text(), "disabled"),
	}
	if options.MaxTokens > 0 {
		s.MaxOutputTokens = &options.MaxTokens
	}
	return s
}

// echoed returns the settings that may be of any size.
func (s settings) echoed() jsonvalue.Value {
	return jsonvalue.NewArray(s.Instructions, s.Metadata, s.Reasoning, s.Text, s.Tools, s.ToolChoice)
}

func newUsage(used generate.Usage) *usage {
	u := &usage{InputTokens: used.PromptTokens, OutputTokens: used.OutputTokens, TotalTokens: used.PromptTokens + used.OutputTokens}
	u.InputDetails.CachedTokens = used.CachedTokens
	u.OutputDetails.ReasoningTokens = used.ReasoningTokens
	return u
}
