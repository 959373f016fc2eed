package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"
)

// agentFlags are those that docs/agents.md gives.
var agentFlags = slices.Concat(gemmaParsers, []string{"--enable-prompt-tokens-details"})

const storeResponses = "VLLM_ENABLE_RESPONSES_API_STORE=1"

// agentClient sends greedy requests through the vendors' SDKs, whole or streamed.
type agentClient struct {
	*server
	streamed bool
}

func TestCodingAgents(t *testing.T) {
	for name, drafter := range map[string][]string{"plain": nil, "speculative": {speculation(4)}} {
		t.Run(name, func(t *testing.T) {
			s := startModel(t, miniModel, []string{storeResponses}, append(drafter, agentFlags...)...)
			for name, check := range map[string]func(agentClient){
				"namespaces": agentClient.checkNamespaces, "custom tools": agentClient.checkCustomTools,
				"hosted tools": agentClient.checkHostedTools, "stored responses": agentClient.checkStoredResponses,
				"deferred tools": agentClient.checkDeferredTools, "documents": agentClient.checkDocuments,
				"stop sequences": agentClient.checkStopSequences, "cache usage": agentClient.checkCacheUsage,
				"output caps": agentClient.checkOutputCaps,
			} {
				t.Run(name, func(sub *testing.T) {
					s.t = sub
					defer func() { s.t = t }()
					check(agentClient{server: s})
					check(agentClient{server: s, streamed: true})
				})
			}
			if drafter != nil {
				s.expectRan("vllm:spec_decode_num_accepted_tokens_total")
			}
		})
	}
}

func (c agentClient) respond(request body) responses.Response {
	c.t.Helper()
	request = body{"temperature": 0, "max_output_tokens": 60, "stream": c.streamed}.with(request)
	raw := option.WithRequestBody("application/json", []byte(request.String()))
	if !c.streamed {
		response, err := c.client.Responses.New(c.t.Context(), responses.ResponseNewParams{}, raw)
		must(c.t, err)
		return *response
	}
	var last responses.Response
	stream := c.client.Responses.NewStreaming(c.t.Context(), responses.ResponseNewParams{}, raw)
	for stream.Next() {
		last = stream.Current().Response
	}
	must(c.t, stream.Err())
	return last
}

func (c agentClient) message(request body) (message anthropic.Message) {
	c.t.Helper()
	client := anthropic.NewClient(anthropicoption.WithBaseURL(c.url), anthropicoption.WithAPIKey(c.apiKey), anthropicoption.WithMaxRetries(0))
	request = body{"temperature": 0, "max_tokens": 60, "stream": c.streamed}.with(request)
	raw := anthropicoption.WithRequestBody("application/json", []byte(request.String()))
	if !c.streamed {
		whole, err := client.Messages.New(c.t.Context(), anthropic.MessageNewParams{}, raw)
		must(c.t, err)
		return *whole
	}
	stream := client.Messages.NewStreaming(c.t.Context(), anthropic.MessageNewParams{}, raw)
	for stream.Next() {
		must(c.t, message.Accumulate(stream.Current()))
	}
	must(c.t, stream.Err())
	return message
}

// weatherTool is in the form of the Responses API.
var weatherTool = body{"type": "function", "name": "get_weather", "description": weatherDescription, "parameters": weatherSchema}

func userSays(content any) body { return body{"role": "user", "content": content} }

// expectOnlyItem compares some fields of a response's only item, and returns that item.
func (c agentClient) expectOnlyItem(response responses.Response, want string) gjson.Result {
	c.t.Helper()
	output := gjson.Get(response.RawJSON(), "output")
	expect(c.t, "output", output.Get("#.[type,namespace,name,arguments]").Raw, "["+want+"]")
	return output.Get("0")
}

func (c agentClient) checkNamespaces() {
	tools := body{"tools": []body{{"type": "namespace", "name": "mcp__forecast__", "description": "Forecasts.", "tools": []body{weatherTool}}}}
	const want = `["function_call","mcp__forecast__","get_weather","{\"city\":\"Rome\"}"]`
	call := c.expectOnlyItem(c.respond(tools.with(body{"input": romeQuestion})), want)
	result := body{"type": "function_call_output", "call_id": call.Get("call_id").Str, "output": "4 C"}
	expect(c.t, "answer", c.respond(tools.with(body{"input": []any{userSays(romeQuestion), call.Value(), result}})).OutputText(), "The tool says: 4 C")

	choice := body{"type": "function", "namespace": "mcp__forecast__", "name": "get_weather"}
	c.expectOnlyItem(c.respond(tools.with(body{"input": romeQuestion, "tool_choice": choice})), want)

	// Where two namespaces have one name, only the chosen one is called.
	plain := body{"type": "function", "name": "read", "parameters": body{"type": "object", "additionalProperties": false}}
	twins := []body{{"type": "namespace", "name": "mail", "tools": []body{plain}}, {"type": "namespace", "name": "news", "tools": []body{plain}}}
	allowed := body{"type": "allowed_tools", "mode": "required", "tools": []body{{"type": "function", "namespace": "news", "name": "read"}}}
	c.expectOnlyItem(c.respond(body{"input": "Hello", "tools": twins, "tool_choice": allowed, "parallel_tool_calls": false}), `["function_call","news","read","{}"]`)
}

func (c agentClient) checkCustomTools() {
	custom := body{"type": "custom", "name": "get_weather", "description": weatherDescription}
	response := c.respond(body{"input": romeQuestion, "tools": []body{custom}})
	call := c.expectOnlyItem(response, `["custom_tool_call","get_weather"]`)
	expect(c.t, "input", call.Get("input").Str, "Rome")
	result := body{"type": "custom_tool_call_output", "call_id": call.Get("call_id").Str, "output": "4 C"}
	expect(c.t, "answer", c.respond(body{"input": []any{userSays(romeQuestion), call.Value(), result}, "tools": []body{custom}}).OutputText(), "The tool says: 4 C")

	patch := body{"type": "custom", "name": "apply_patch"}
	c.expectOnlyItem(c.respond(body{"input": romeQuestion, "tools": []body{weatherTool, patch}, "tool_choice": patch}), `["custom_tool_call","apply_patch"]`)
}

func (c agentClient) checkHostedTools() {
	response := c.respond(body{"input": romeQuestion, "tools": []body{{"type": "web_search"}, weatherTool}, "client_metadata": body{"a": "b"}})
	c.expectOnlyItem(response, `["function_call","get_weather","{\"city\":\"Rome\"}"]`)
	c.await("the log names the tool and the field", func() bool {
		return strings.Contains(c.log(), "names=web_search") && strings.Contains(c.log(), "client_metadata")
	})
}

func (c agentClient) checkStoredResponses() {
	tools := body{"tools": []body{weatherTool}}
	first := c.respond(tools.with(body{"input": romeQuestion}))
	result := body{"type": "function_call_output", "call_id": first.Output[0].CallID, "output": "4 C"}
	second := c.respond(tools.with(body{"previous_response_id": first.ID, "input": []body{result}}))
	expect(c.t, "answer", second.OutputText(), "The tool says: 4 C")
	reference := body{"type": "item_reference", "id": first.Output[0].ID}
	expect(c.t, "answer", c.respond(tools.with(body{"input": []body{userSays(romeQuestion), reference, result}})).OutputText(), "The tool says: 4 C")

	stored, err := c.client.Responses.Get(c.t.Context(), second.ID, responses.ResponseGetParams{})
	must(c.t, err)
	expect(c.t, "stored answer", stored.OutputText(), second.OutputText())
	var types []string
	items := c.client.Responses.InputItems.ListAutoPaging(c.t.Context(), second.ID, responses.InputItemListParams{Limit: openai.Int(2)})
	for items.Next() {
		types = append(types, items.Current().Type)
	}
	must(c.t, items.Err())
	expect(c.t, "input items", strings.Join(types, " "), "function_call_output function_call message")
	must(c.t, c.client.Responses.Delete(c.t.Context(), second.ID))
	expect(c.t, "after deletion", c.status("/v1/responses/"+second.ID), http.StatusNotFound)
}

func (c agentClient) checkDeferredTools() {
	tools := body{"tools": []body{{"name": "get_weather", "description": weatherDescription, "input_schema": weatherSchema, "defer_loading": true}}}
	for _, history := range [][]body{
		{{"role": "system", "content": []body{{"type": "tool_addition", "tool": body{"type": "tool_reference", "name": "get_weather"}}}}},
		{
			userSays("Hello"),
			{"role": "assistant", "content": []body{{"type": "tool_use", "id": "1", "name": "search", "input": body{}}}},
			userSays([]body{{"type": "tool_result", "tool_use_id": "1", "content": []body{{"type": "tool_reference", "tool_name": "get_weather"}}}}),
		},
	} {
		message := c.message(tools.with(body{"messages": append(history, userSays(romeQuestion))}))
		expect(c.t, "call", message.Content[0].Name+string(message.Content[0].Input), `get_weather{"city":"Rome"}`)
	}
}

func (c agentClient) checkDocuments() {
	const fact = "The code for Ada is 7305."
	document := body{"type": "document", "source": body{"type": "text", "media_type": "text/plain", "data": fact}}
	message := c.message(body{"messages": []body{userSays([]body{document, {"type": "text", "text": "What is the code for Ada?"}})}})
	expect(c.t, "answer", message.Content[0].Text, fact)
}

func (c agentClient) checkStopSequences() {
	message := c.message(ask("Count from 1 to 9.").with(body{"stop_sequences": []string{"5"}}))
	expect(c.t, "text and ending", fmt.Sprint(message.Content[0].Text, "|", message.StopReason, "|", message.StopSequence), "1, 2, 3, 4, |stop_sequence|5")
}

func (c agentClient) checkCacheUsage() {
	request := ask(strings.Repeat("1234", 20)).with(body{"max_tokens": 1, "cache_salt": fmt.Sprint(c.streamed)})
	cold := c.message(request).Usage
	cached := c.message(request).Usage
	if cold.CacheReadInputTokens != 0 || cached.CacheReadInputTokens == 0 || cached.InputTokens+cached.CacheReadInputTokens != cold.InputTokens {
		c.t.Errorf("usage is %d+%d tokens and then %d+%d", cold.InputTokens, cold.CacheReadInputTokens, cached.InputTokens, cached.CacheReadInputTokens)
	}
}

func (c agentClient) checkOutputCaps() {
	expect(c.t, "Messages", c.message(ask("Hello").with(body{"max_tokens": 32000})).Content[0].Text, helloAnswer)
	expect(c.t, "Responses", c.respond(body{"input": "Hello", "max_output_tokens": 32000}).OutputText(), helloAnswer)
}
