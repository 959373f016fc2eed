package e2e

import (
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// wish is a greedy request that can be put to chat, Responses and Messages alike.
type wish struct {
	question string
	// tools are functions as the Responses API spells them.
	tools []body
	// allowed, if set, names the only tools to call, and mode says whether one must be.
	allowed []string
	mode    string
	// schema, if set, is the format of the answer.
	schema body
	// thinks turns thinking on, and budget, if above zero, bounds it.
	thinks bool
	budget int
	// past, if set, is a call that the model has made, and its result.
	past *pastCall
}

// pastCall is an assistant's turn of text and one call to get_weather.
type pastCall struct{ text, result string }

// outcome is what a reply says, in whichever API.
type outcome struct {
	content, reasoning string
	// calls has each call's name and arguments, joined.
	calls string
	// reasoningTokens is the usage's count, which Messages does not give.
	reasoningTokens int64
}

// textAPI writes one API's requests and reads its replies.
type textAPI struct {
	path  string
	write func(wish) body
	// read adds a whole reply, or one event of a stream.
	read func(*outcome, gjson.Result)
}

var (
	chatAPI      = textAPI{"/v1/chat/completions", wish.chat, (*outcome).readChat}
	responsesAPI = textAPI{"/v1/responses", wish.responses, (*outcome).readResponses}
	messagesAPI  = textAPI{"/v1/messages", wish.messages, (*outcome).readMessages}
	everyAPI     = []textAPI{chatAPI, responsesAPI, messagesAPI}
)

// askEach puts w to each API, whole and streamed, and gives check each outcome.
func (s *server) askEach(apis []textAPI, w wish, check func(where string, got outcome)) {
	s.t.Helper()
	for _, api := range apis {
		for where, streamed := range map[string]bool{api.path + ", whole": false, api.path + ", streamed": true} {
			status, text := s.post(api.path, api.write(w).with(body{"temperature": 0, "stream": streamed}).String())
			if status != http.StatusOK {
				s.t.Errorf("%s: status %d: %s", where, status, text)
				continue
			}
			var got outcome
			for line := range strings.Lines(text) {
				if data, isEvent := strings.CutPrefix(line, "data: "); isEvent || !streamed {
					api.read(&got, gjson.Parse(data))
				}
			}
			check(where, got)
		}
	}
}

const (
	wishTokens    = 64
	pastArguments = `{"city":"Rome"}`
)

func (w wish) chat() body {
	turns := []body{{"role": "user", "content": w.question}}
	if w.past != nil {
		call := body{"id": "c", "type": "function", "function": body{"name": "get_weather", "arguments": pastArguments}}
		turns = append(turns, body{"role": "assistant", "content": w.past.text, "tool_calls": []body{call}},
			body{"role": "tool", "tool_call_id": "c", "content": w.past.result})
	}
	request := body{"messages": turns, "max_tokens": wishTokens}
	var tools, allowed []body
	for _, tool := range w.tools {
		tools = append(tools, body{"type": "function", "function": tool})
	}
	request["tools"] = tools
	for _, name := range w.allowed {
		allowed = append(allowed, body{"type": "function", "function": body{"name": name}})
	}
	if allowed != nil {
		request["tool_choice"] = body{"type": "allowed_tools", "allowed_tools": body{"mode": w.mode, "tools": allowed}}
	}
	if w.schema != nil {
		request["response_format"] = body{"type": "json_schema", "json_schema": body{"name": "answer", "schema": w.schema}}
	}
	if w.thinks {
		request["reasoning_effort"] = "low"
	}
	if w.budget > 0 {
		request["thinking_token_budget"] = w.budget
	}
	return request
}

func (o *outcome) readChat(data gjson.Result) {
	for _, text := range []gjson.Result{data.Get("choices.0.message"), data.Get("choices.0.delta")} {
		o.content += text.Get("content").Str
		o.reasoning += text.Get("reasoning").Str
		for _, call := range text.Get("tool_calls").Array() {
			o.calls += call.Get("function.name").Str + call.Get("function.arguments").Str
		}
	}
	o.reasoningTokens += data.Get("usage.completion_tokens_details.reasoning_tokens").Int()
}

func (w wish) responses() body {
	input := []body{{"role": "user", "content": w.question}}
	if w.past != nil {
		input = append(input, body{"role": "assistant", "content": w.past.text},
			body{"type": "function_call", "call_id": "c", "name": "get_weather", "arguments": pastArguments},
			body{"type": "function_call_output", "call_id": "c", "output": w.past.result})
	}
	request := body{"input": input, "max_output_tokens": wishTokens}
	var tools, allowed []body
	for _, tool := range w.tools {
		tools = append(tools, tool.with(body{"type": "function"}))
	}
	request["tools"] = tools
	for _, name := range w.allowed {
		allowed = append(allowed, body{"type": "function", "name": name})
	}
	if allowed != nil {
		request["tool_choice"] = body{"type": "allowed_tools", "mode": w.mode, "tools": allowed}
	}
	if w.schema != nil {
		request["text"] = body{"format": body{"type": "json_schema", "name": "answer", "schema": w.schema}}
	}
	if w.thinks {
		request["reasoning"] = body{"effort": "low"}
	}
	if w.budget > 0 {
		request["thinking_token_budget"] = w.budget
	}
	return request
}

func (o *outcome) readResponses(data gjson.Result) {
	for _, item := range data.Get("output").Array() {
		o.content += item.Get(`content.#(type=="output_text").text`).Str
		o.reasoning += item.Get(`content.#(type=="reasoning_text").text`).Str
		o.calls += item.Get("name").Str + item.Get("arguments").Str
	}
	switch data.Get("type").Str {
	case "response.output_text.delta":
		o.content += data.Get("delta").Str
	case "response.reasoning_text.delta":
		o.reasoning += data.Get("delta").Str
	case "response.output_item.added":
		o.calls += data.Get("item.name").Str
	case "response.function_call_arguments.delta":
		o.calls += data.Get("delta").Str
	}
	const count = "usage.output_tokens_details.reasoning_tokens"
	o.reasoningTokens += data.Get(count).Int() + data.Get("response."+count).Int()
}

func (w wish) messages() body {
	turns := []body{{"role": "user", "content": w.question}}
	if w.past != nil {
		call := body{"type": "tool_use", "id": "c", "name": "get_weather", "input": gjson.Parse(pastArguments).Value()}
		turns = append(turns, body{"role": "assistant", "content": []body{{"type": "text", "text": w.past.text}, call}},
			body{"role": "user", "content": []body{{"type": "tool_result", "tool_use_id": "c", "content": w.past.result}}})
	}
	request := body{"messages": turns, "max_tokens": wishTokens}
	var tools []body
	for _, tool := range w.tools {
		tools = append(tools, body{"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"], "strict": tool["strict"]})
	}
	request["tools"] = tools
	if w.schema != nil {
		request["output_config"] = body{"format": body{"type": "json_schema", "schema": w.schema}}
	}
	if w.budget > 0 {
		request["thinking"] = body{"type": "enabled", "budget_tokens": w.budget}
	} else if w.thinks {
		request["thinking"] = body{"type": "adaptive"}
	}
	return request
}

func (o *outcome) readMessages(data gjson.Result) {
	for _, block := range append(data.Get("content").Array(), data.Get("delta")) {
		o.content += block.Get("text").Str
		o.reasoning += block.Get("thinking").Str
		o.calls += block.Get("name").Str + block.Get("input").Raw + block.Get("partial_json").Str
	}
	o.calls += data.Get("content_block.name").Str
}
