package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// gemmaParsers are the flags with which Gemma 4 calls tools and thinks.
var gemmaParsers = []string{"--enable-auto-tool-choice", "--tool-call-parser=gemma4", "--reasoning-parser=gemma4"}

// namedCheck is one of the cases that share a server.
type namedCheck struct {
	name string
	run  func(*server)
}

func (s *server) runChecks(t *testing.T, checks ...namedCheck) {
	for _, check := range checks {
		t.Run(check.name, func(sub *testing.T) {
			s.t = sub
			defer func() { s.t = t }()
			check.run(s)
		})
	}
}

// TestSteering covers what limits the model's calls and thoughts.
func TestSteering(t *testing.T) {
	for name, flags := range map[string][]string{"plain": nil, "speculating": {speculation(4)}} {
		t.Run(name, func(t *testing.T) {
			s := start(t, slices.Concat(gemmaParsers, flags, []string{"--enable-force-include-usage"})...)
			s.runChecks(t,
				namedCheck{"tools beside a format", (*server).checkToolsBesideAFormat},
				namedCheck{"strict tools", (*server).checkStrictTools},
				namedCheck{"allowed tools", (*server).checkAllowedTools},
				namedCheck{"thinking budget", (*server).checkThinkingBudget},
				namedCheck{"guided fields", (*server).checkGuidedFields},
				namedCheck{"an unclosed string", (*server).checkUnclosedString},
			)
			if flags != nil {
				s.expectRan("vllm:spec_decode_num_accepted_tokens_total")
			}
		})
	}
}

const (
	romeQuestion = "What is the weather in Rome?"
	romeCall     = `get_weather{"city":"Rome"}`
	helloAnswer  = "I am a small test model."
)

var (
	weatherFunction = body{"name": "get_weather", "description": weatherDescription, "parameters": weatherSchema}
	verdictSchema   = body{"type": "object", "properties": body{"verdict": body{"enum": []string{"cold"}}}, "required": []string{"verdict"}}
)

// strictWeather is the weather tool for the given cities only.
func strictWeather(cities ...string) body {
	parameters := weatherSchema.with(body{"properties": body{"city": body{"type": "string", "enum": cities}}})
	return weatherFunction.with(body{"strict": true, "parameters": parameters})
}

// expectEach wants the same content and calls from every API.
func (s *server) expectEach(apis []textAPI, w wish, content, calls string) {
	s.t.Helper()
	s.askEach(apis, w, func(where string, got outcome) {
		s.t.Helper()
		expect(s.t, where+": content", got.content, content)
		expect(s.t, where+": calls", got.calls, calls)
	})
}

func (s *server) checkToolsBesideAFormat() {
	w := wish{question: romeQuestion, tools: []body{weatherFunction}, schema: verdictSchema}
	s.expectEach(everyAPI, w, "", romeCall)
	w.thinks = true
	s.expectEach(everyAPI, w, "", romeCall)

	w.thinks = false
	w.past = &pastCall{result: "3 C"}
	s.askEach(everyAPI, w, func(where string, got outcome) {
		expect(s.t, where+": "+got.content, gjson.Get(got.content, "verdict").Str+got.calls, "cold")
	})
	w.past = nil
	none := s.chat(w.chat().with(body{"tool_choice": "none", "temperature": 0}))
	expect(s.t, "with no calls allowed", gjson.Get(none.Content, "verdict").Str, "cold")
}

func (s *server) checkStrictTools() {
	strict := []body{strictWeather("Oslo")}
	s.expectEach(everyAPI, wish{question: romeQuestion, tools: strict}, "", `get_weather{"city":"Oslo"}`)
	s.expectEach(everyAPI, wish{question: romeQuestion, tools: strict, thinks: true, schema: verdictSchema}, "", `get_weather{"city":"Oslo"}`)
	s.expectEach([]textAPI{chatAPI}, wish{question: weatherQuestion, tools: []body{strictWeather("Perth", "Rome")}}, "", romeCall+`get_weather{"city":"Perth"}`)
	s.expectEach([]textAPI{chatAPI}, wish{question: "Hello", tools: strict}, helloAnswer, "")

	unenforceable := body{"name": "search", "parameters": body{"type": "object", "properties": body{"list": body{"contains": true}}}}
	status, text := s.post(chatAPI.path, wish{question: "Hello", tools: append(strict, unenforceable)}.chat().String())
	expect(s.t, "beside a strict tool: "+text, status, 200)
	s.expectRefusal(chatAPI.path, wish{question: "Hello", tools: []body{unenforceable.with(body{"strict": true})}}.chat(), "remove it; a tool whose strict is false")
	s.expectRefusal(chatAPI.path, wish{question: "Hello", tools: strict}.chat().with(body{"allowed_token_ids": []int{5}}), "strict tools")
}

func (s *server) checkAllowedTools() {
	openAI := []textAPI{chatAPI, responsesAPI}
	tools := []body{weatherFunction, {"name": "get_time", "strict": true}}
	s.expectEach(openAI, wish{question: romeQuestion, tools: tools[:1], allowed: []string{"get_weather"}, mode: "auto"}, "", romeCall)
	s.expectEach(openAI, wish{question: "Hello", tools: tools[:1], allowed: []string{"get_weather"}, mode: "auto"}, helloAnswer, "")
	for question, mode := range map[string]string{romeQuestion: "auto", "Hello": "required"} {
		s.askEach(openAI, wish{question: question, tools: tools, allowed: []string{"get_time"}, mode: mode}, func(where string, got outcome) {
			if !strings.HasPrefix(got.calls, "get_time{}") || strings.Contains(got.calls, "get_weather") {
				s.t.Errorf("%s, %s: got %+v", where, mode, got)
			}
		})
	}
	for _, api := range openAI {
		s.expectRefusal(api.path, api.write(wish{question: "Hello", tools: tools, allowed: []string{"fly"}, mode: "auto"}), "not in tools")
	}
}

func (s *server) checkThinkingBudget() {
	const question, thought = "Count from 821 to 823.", "I start at 821 and stop at 823."
	// A thought's tokens include its marker and its label.
	tokensOf := func(text string) int64 {
		_, counted := s.post("/tokenize", body{"prompt": "<|channel>thought\n" + text, "add_special_tokens": false}.String())
		return gjson.Get(counted, "count").Int()
	}
	for _, test := range []struct {
		budget int64
		want   string
		tokens int64
	}{
		{1000, thought, tokensOf(thought + "\n")},
		{tokensOf("I start at"), "I start at", tokensOf("I start at")},
		{1, "", tokensOf("")},
	} {
		s.askEach(everyAPI, wish{question: question, thinks: true, budget: int(test.budget)}, func(where string, got outcome) {
			expect(s.t, where+": reasoning", got.reasoning, test.want)
			expect(s.t, where+": an answer follows", got.content != "", true)
			if !strings.HasPrefix(where, messagesAPI.path) {
				expect(s.t, where+": reasoning tokens", got.reasoningTokens, test.tokens)
			}
		})
	}
	s.askEach(everyAPI, wish{question: question, thinks: true, budget: int(tokensOf("I start")), schema: verdictSchema}, func(where string, got outcome) {
		expect(s.t, where+": with a format", got.reasoning+"|"+gjson.Get(got.content, "verdict").Str, "I start|cold")
	})
	// After a tool's result, the prompt has opened the thought. A strict tool adds its grammar.
	opened := wish{question: romeQuestion, tools: []body{strictWeather("Rome")}, past: &pastCall{result: "3 C"}, thinks: true, budget: 2}
	s.askEach([]textAPI{chatAPI}, opened, func(where string, got outcome) {
		expect(s.t, where+": tokens of "+got.reasoning, got.reasoningTokens, 2)
	})
	s.expectRefusal("/v1/completions", body{"prompt": "Hello", "thinking_token_budget": 5}, "/v1/chat/completions")
}

func (s *server) checkGuidedFields() {
	for _, fields := range []body{
		{"guided_json": body{"const": 42}},
		{"guided_json": `{"const": 42}`, "response_format": body{"type": "json_object"}},
		{"guided_choice": []string{"42"}},
		{"guided_regex": "4[2]"},
		{"guided_grammar": `root ::= "42"`},
		{"guided_regex": "7", "structured_outputs": body{"regex": "42"}},
		{"guided_regex": "7", "response_format": body{"type": "json_schema", "json_schema": body{"schema": body{"const": 42}}}},
	} {
		expect(s.t, fields.String(), s.chat(ask("Hello").with(fields)).Content, "42")
	}
	_, text := s.post("/v1/completions", body{"prompt": "Hello", "guided_choice": []string{"42"}}.String())
	expect(s.t, "a completion", gjson.Get(text, "choices.0.text").Str, "42")
	s.expectRefusal(chatAPI.path, ask("Hello").with(body{"guided_regex": "4", "guided_choice": []string{"4"}}), "cannot be combined")
	s.expectRefusal(chatAPI.path, ask("Hello").with(body{"guided_regex": "("}), "guided_regex cannot be enforced")
}

// scripted returns the fields that make the model write text and then a 0.
func scripted(text string) body {
	tag := body{"type": "tag", "begin": text, "content": body{"type": "json_schema", "json_schema": body{"const": 0}}, "end": ""}
	format := body{"type": "triggered_tags", "triggers": []string{text}, "tags": []body{tag}, "at_least_one": true, "stop_after_first": true}
	return body{"structured_outputs": body{"structural_tag": body{"type": "structural_tag", "format": format}}}
}

// writing returns the APIs with fields added to each request.
func writing(fields body) (apis []textAPI) {
	for _, api := range everyAPI {
		apis = append(apis, textAPI{api.path, func(w wish) body { return api.write(w).with(fields) }, api.read})
	}
	return apis
}

func (s *server) checkUnclosedString() {
	apis := writing(scripted(`<|tool_call>call:get_weather{city:<|"|>Rome}<tool_call|>`))
	s.expectEach(apis, wish{question: "Hello", tools: []body{weatherFunction}}, "0", romeCall)
}

func TestOtherParsers(t *testing.T) {
	s := start(t, "--enable-auto-tool-choice", "--tool-call-parser=hermes")
	s.runChecks(t,
		namedCheck{"effort leaks no thought", func(s *server) {
			s.expectEach(everyAPI, wish{question: "Hello", thinks: true}, helloAnswer, "")
			s.expectEach([]textAPI{messagesAPI}, wish{question: "Hello", thinks: true, budget: 5}, helloAnswer, "")
			s.expectRefusal(chatAPI.path, wish{question: "Hello", budget: 5}.chat(), "--reasoning-parser")
		}},
		namedCheck{"a list of hermes calls", func(s *server) {
			script := scripted(`<tool_call>[{"name":"a","arguments":{"n":1}},{"name":"b"}]</tool_call>`)
			apis := writing(script.with(body{"max_tokens": 100, "max_output_tokens": 100}))
			s.expectEach(apis, wish{question: "Hello", tools: []body{{"name": "a"}, {"name": "b"}}}, "0", `a{"n":1}b{}`)
		}},
	)
}
