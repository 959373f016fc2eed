package server

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"troupe/messages"
)

const (
	addTool  = `"tools":[{"type":"function","function":{"name":"add","parameters":{"type":"object","properties":{"n":{"type":"integer"}}}}}]`
	twoCalls = "<|tool_call>call:add{n:1}<tool_call|><|tool_call>call:add{n:2}<tool_call|><|tool_response>"
	thinking = `"chat_template_kwargs":{"enable_thinking":true}`
)

func TestReferenceAnswersRenderAndParse(t *testing.T) {
	f := serve(t)
	for line := range strings.Lines(string(must(os.ReadFile(modelDir + "-answers.jsonl")))) {
		answer := gjson.Parse(line)
		name, want := answer.Get("name").String(), answer.Get("reply")
		request := answer.Get("request").Raw
		members := request[1:len(request)-1] + `,"return_token_ids":true`
		f.says(answer.Get("raw").String())

		whole := f.post(chatPath, members).has(http.StatusOK).expect(
			"prompt_token_ids", answer.Get("prompt_token_ids|@ugly").Raw,
			"choices.0.finish_reason", want.Get("finish_reason").Raw,
			"choices.0.message.tool_calls.#.function.name", want.Get("tool_calls.#.name").Raw)
		message, streamed := whole.at("choices.0.message"), f.post(chatPath, members+`,"stream":true`)
		for _, key := range []string{"content", "reasoning"} {
			equal(t, name+" "+key, message.Get(key).Value(), want.Get(key).Value())
			equal(t, name+" streamed "+key, streamed.join("#.choices.0.delta."+key), want.Get(key).String())
		}
		for i, call := range message.Get("tool_calls.#.function.arguments").Array() {
			if !reflect.DeepEqual(gjson.Parse(call.String()).Value(), want.Get(fmt.Sprintf("tool_calls.%d.arguments", i)).Value()) {
				t.Errorf("%s: call %d has %s", name, i, call)
			}
		}
		equal(t, name+" streamed arguments", streamed.join("#.choices.0.delta.tool_calls.0.function.arguments"),
			whole.join("choices.0.message.tool_calls.#.function.arguments"))
	}
}

func TestWholeReplyKeepsNulls(t *testing.T) {
	f := serve(t).says("12<turn|>")
	f.post(chatPath, hello+`,"model":"alias","request_id":"b"`, "X-Request-Id", "a").expect(
		"id", `"chatcmpl-a"`, "object", `"chat.completion"`, "model", `"org/mini"`,
		"prompt_logprobs", "null", "prompt_token_ids", "null", "usage.completion_tokens", "3", "usage.prompt_tokens_details", "null",
		"choices", `[{"index":0,"message":{"role":"assistant","content":"12","reasoning":null,"refusal":null,"tool_calls":[]},`+
			`"logprobs":null,"finish_reason":"stop","stop_reason":106,"token_ids":null}]`)
	f.says("1<eos>").post(chatPath, hello+`,"request_id":"b"`).expect("id", `"chatcmpl-b"`, "choices.0.stop_reason", "null")
}

func TestNoTextIsNullOnlyUnderAParser(t *testing.T) {
	serve(t).says("<turn|>").post(chatPath, hello).expect("choices.0.message.content", "null")
	plain := serve(t, func(s *setup) {
		s.model.ToolCallParser, s.model.ReasoningParser, s.model.AutoToolChoice = "", "", false
	})
	plain.says("<turn|>").post(chatPath, hello).expect("choices.0.message.content", `""`)
}

func TestRawChunksWithUsageForcedOn(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.ForceIncludeUsage, s.server.PromptTokensDetails = true, true }).says("123456")
	f.post(chatPath, `"messages":[{"role":"user","content":"Count from 1 to 6."}],"stream":true,"max_tokens":5`).expect(
		"0.object", `"chat.completion.chunk"`,
		"0.choices", `[{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]`,
		"#.choices.0.finish_reason", `[null,null,null,null,null,"length"]`,
		"#.choices.0.stop_reason", "[null]",
		"#.usage.completion_tokens", "[0,1,2,3,4,5,5]",
		"#.usage.prompt_tokens_details", `[{"cached_tokens":16}]`,
		"6.choices", "[]", "6.system_fingerprint", `"troupe-1.0"`, "7", `"DONE"`, "#", "8")
}

func TestUsageFollowsStreamOptions(t *testing.T) {
	f := serve(t).says("1<turn|>")
	for options, want := range map[string]string{
		`null`:                            "[]",
		`{"continuous_usage_stats":true}`: "[]",
		`{"include_usage":true}`:          "[2]",
		`{"include_usage":true,"continuous_usage_stats":true}`: "[0,1,2,2]",
	} {
		f.post(chatPath, hello+`,"stream":true,"stream_options":`+options).expect("#.usage.completion_tokens", want)
	}
}

func TestStreamIntervalJoinsTokensAfterTheFirst(t *testing.T) {
	f := serve(t, func(s *setup) { s.server.StreamInterval = 3 }).says("12345678<eos>")
	f.post(textPath, `"prompt":"a","stream":true`).expect("#.choices.0.text", `["1","234","567","8"]`)
}

func TestParallelCallsHaveTheirOwnIndexAndID(t *testing.T) {
	f := serve(t).says(twoCalls)
	streamed := f.post(chatPath, hello+","+addTool+`,"stream":true`)
	streamed.expect(`#(choices.0.delta.tool_calls.0.id)#.choices.0.delta.tool_calls.0.[index,type,function]`,
		`[[0,"function",{"name":"add","arguments":""}],[1,"function",{"name":"add","arguments":""}]]`)
	if ids := streamed.at("#.choices.0.delta.tool_calls.0.id").Array(); ids[0].Str == ids[1].Str || len(ids[0].Str) != len("chatcmpl-tool-")+16 {
		t.Errorf("the ids are %v", ids)
	}
	f.post(chatPath, hello+","+addTool+`,"parallel_tool_calls":false`).expect("choices.0.message.tool_calls.#.function.arguments", `["{\"n\":1}"]`)
	f.post(chatPath, hello+","+addTool+`,"tool_choice":"none"`).expect("choices.0.message.tool_calls", "[]", "choices.0.finish_reason", `"stop"`)
}

func TestACutCallEndsWithLength(t *testing.T) {
	f := serve(t).says(twoCalls)
	total := len(f.encode(twoCalls))
	for limit := 1; limit <= total; limit++ {
		want, members := "length", hello+","+addTool+`,"max_tokens":`+strconv.Itoa(limit)
		if limit == total {
			want = "tool_calls"
		}
		whole, streamed := f.post(chatPath, members), f.post(chatPath, members+`,"stream":true`)
		equal(t, "whole", whole.at("choices.0.finish_reason").Str, want)
		equal(t, "streamed", streamed.join("#.choices.0.finish_reason"), want)
		equal(t, "arguments", streamed.join("#.choices.0.delta.tool_calls.0.function.arguments"),
			whole.join("choices.0.message.tool_calls.#.function.arguments"))
	}
}

func TestStopsEndContentOnly(t *testing.T) {
	f := serve(t).says("<|channel>thought\nTotal is 3.\n<channel|>It is 3. Total: 3<turn|>")
	members := hello + "," + thinking + `,"stop":"Total"`
	f.post(chatPath, members).expect("choices.0.[message.reasoning,message.content,finish_reason,stop_reason]",
		`["Total is 3.","It is 3. ","stop","Total"]`)
	equal(t, "streamed", f.post(chatPath, members+`,"stream":true`).join("#.choices.0.delta.content"), "It is 3. ")
	f.post(chatPath, members+`,"include_stop_str_in_output":true,"include_reasoning":false`).expect(
		"choices.0.message.[reasoning,content]", `[null,"It is 3. Total"]`)

	two := strconv.Itoa(int(f.says("123").encode("2")[0]))
	f.post(textPath, `"prompt":"a","stop_token_ids":[`+two+`]`).expect("choices.0.text", `"1"`, "choices.0.stop_reason", two)
}

func TestThinkingHasOneSwitch(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.DefaultChatTemplateKwargs = `{"enable_thinking":true}` })
	for members, want := range map[string]bool{
		`"n":1`: true,
		`"chat_template_kwargs":{"enable_thinking":null}`:                             true,
		`"chat_template_kwargs":{"enable_thinking":false}`:                            false,
		`"reasoning_effort":"none"`:                                                   false,
		`"reasoning_effort":"low","chat_template_kwargs":{"enable_thinking":false}`:   false,
		`"reasoning_effort":"none","chat_template_kwargs":{"enable_thinking":"auto"}`: false,
	} {
		f.post(chatPath, hello+","+members).has(http.StatusOK)
		equal(t, members, strings.Contains(f.prompt(), "<|think|>"), want)
	}
}

func TestChoicesShareThePromptAndTheSeed(t *testing.T) {
	f := serve(t).says("1<eos>")
	f.post(textPath, `"prompt":[[5,6],[7]],"n":2,"seed":9,"return_token_ids":true`).expect(
		"choices.#.[index,prompt_token_ids]", "[[0,[5,6]],[1,[5,6]],[2,[7]],[3,[7]]]", "usage.prompt_tokens", "3", "usage.completion_tokens", "8")
	for i, request := range f.engine.requests {
		equal(t, "seed and choice", [2]int{int(request.Sampling.Seed), request.Sampling.Choice}, [2]int{9, i % 2})
	}
	equal(t, "endings", f.post(chatPath, hello+`,"n":3,"stream":true`).join("#.choices.0.finish_reason"), "stopstopstop")
}

func TestLogprobsAndEcho(t *testing.T) {
	f := serve(t).says("3<eos>")
	f.post(chatPath, hello+`,"logprobs":true,"top_logprobs":2`).expect("choices.0.logprobs.content.0",
		`{"token":"3","logprob":-0.5,"bytes":[51],"top_logprobs":[{"token":"3","logprob":-0.5,"bytes":[51]},{"token":"4","logprob":-9999,"bytes":[52]}]}`)
	f.post(chatPath, hello+`,"logprobs":true,"return_tokens_as_token_ids":true,"stream":true`).expect(
		"2.choices.0.logprobs.content.0.[token,top_logprobs]", `["token_id:1",[]]`)

	const echo = `"prompt":"12","add_special_tokens":false,"echo":true,"logprobs":0,"max_tokens":`
	const scored = `{"text_offset":[0,1,2],"token_logprobs":[null,-0.5,-0.5],"tokens":["1","2","3"],"top_logprobs":[null,{"2":-0.5},{"3":-0.5}]}`
	f.post(textPath, echo+"1").expect("choices.0.text", `"123"`, "choices.0.logprobs", scored)
	f.post(textPath, echo+`1,"stream":true`).expect("0.object", `"text_completion"`, "0.choices.0.logprobs", scored)
	f.post(textPath, echo+"0").expect("choices.0.[text,logprobs.tokens,finish_reason]", `["12",["1","2"],"length"]`)
	f.post(textPath, `"prompt":[2,1],"prompt_logprobs":0`).expect(
		"choices.0.prompt_logprobs", `[null,{"1":{"logprob":-0.5,"rank":1,"decoded_token":"<eos>"}}]`)
}

func TestFieldsReachTheEngine(t *testing.T) {
	f := serve(t)
	f.post(chatPath, hello).has(http.StatusOK)
	got := f.engine.last()
	want := messages.Sampling{Seed: got.Sampling.Seed, Temperature: 1, TopK: 64, TopP: 0.95, RepetitionPenalty: 1, StopTokens: []int32{1, 50, 106}}
	if !reflect.DeepEqual(got.Sampling, want) || got.MaxTokens != contextTokens-len(got.Prompt) {
		t.Errorf("the defaults are %+v and %d tokens", got.Sampling, got.MaxTokens)
	}

	f.post(textPath, `"prompt":[5,6,7,8],"truncate_prompt_tokens":2,"max_tokens":2,"seed":-2,"temperature":1e-40,"top_k":-1,"top_p":1e-60,
		"min_p":0.5,"repetition_penalty":2,"frequency_penalty":-2,"presence_penalty":1,"logit_bias":{"9":-1e9},"allowed_token_ids":[3],
		"bad_words":["1"],"ignore_eos":true,"stop_token_ids":[4],"min_tokens":1,"cache_salt":"s","priority":-3`).has(http.StatusOK)
	got = f.engine.last()
	want = messages.Sampling{
		Seed: 1<<64 - 2, Temperature: 0.01, TopP: 1e-6, MinP: 0.5, RepetitionPenalty: 2, FrequencyPenalty: -2, PresencePenalty: 1,
		Bias: []messages.TokenBias{{Token: 9, Bias: -100}}, Allowed: []int32{3}, BadWords: [][]int32{f.encode("1"), f.encode(" 1")},
		StopTokens: []int32{4}, MinTokens: 1,
	}
	if !reflect.DeepEqual(got.Sampling, want) || !slices.Equal(got.Prompt, []int32{7, 8}) || got.CacheSalt != "s" || got.Priority != -3 {
		t.Errorf("got %+v", got)
	}
}

func TestGenerationConfigFlags(t *testing.T) {
	f := serve(t, func(s *setup) {
		s.model.GenerationConfig, s.model.OverrideGenerationConfig = "vllm", `{"temperature":0.5,"max_new_tokens":40}`
	})
	f.post(chatPath, hello).expect("choices.0.finish_reason", `"stop"`)
	got := f.engine.last()
	equal(t, "defaults", fmt.Sprint(got.Sampling.Temperature, got.Sampling.TopK, got.MaxTokens), "0.5 0 40")
}

func TestBodiesAsClientsSendThem(t *testing.T) {
	f := serve(t)
	f.post(chatPath, hello+`,"max_tokens":100,"seed":1`).has(http.StatusOK)
	want := f.engine.last()
	clean := `{` + hello + `,"max_tokens":100,"seed":1}`
	for name, body := range map[string]string{
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(clean, ",", ",\r\n") + "\r\n",
		"UTF-16":       "\xFF\xFE" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"numbers":      `{"seed":1.0,"n":"1","max_tokens":1e2,"stream":0,` + hello + `}`,
		"parts":        `{"seed":1,"max_completion_tokens":100,"max_tokens":5,"messages":[{"content":[{"text":"Hello","type":"text"}],"role":"user"}]}`,
		"empty text": `{"seed":1,"max_tokens":100,"stream_options":{"include_usage":null},
			"messages":[{"role":"user","content":[{"type":"text"},{"type":"text","text":"Hello"},{"type":"text","text":null}]}]}`,
		"nulls": `{"model":null,"messages":[{"role":"user","content":"Hello","name":null,"tool_calls":null}],"max_tokens":100,"seed":1,
			"max_completion_tokens":null,"tools":null,"tool_choice":null,"stop":null,"stream":null,"stream_options":null,"n":null,
			"temperature":null,"logit_bias":null,"response_format":null,"logprobs":null,"chat_template_kwargs":null,"Seed":2,"new":[{}]}`,
	} {
		f.do(http.MethodPost, chatPath+"/", body).has(http.StatusOK)
		got := f.engine.last()
		if !slices.Equal(got.Prompt, want.Prompt) || !reflect.DeepEqual(got.Sampling, want.Sampling) || got.MaxTokens != 100 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestBadFieldsAreNamed(t *testing.T) {
	f := serve(t)
	bad := []string{
		`"temperature":"hot"`, `"temperature":-1`, `"top_p":0`, `"top_k":-2`, `"min_p":2`, `"repetition_penalty":0`, `"presence_penalty":3`,
		`"max_tokens":0`, `"max_tokens":1.5`, `"n":0`, `"n":2,"temperature":0`, `"seed":1e30`, `"stop":[""]`, `"stop":5`, `"stream":"yes"`,
		`"stream_options":{"include_usage":true}`, `"top_logprobs":1`, `"top_logprobs":21,"logprobs":true`, `"prompt_logprobs":1,"stream":true`,
		`"min_tokens":9,"max_tokens":8`, `"cache_salt":""`, `"allowed_token_ids":[]`, `"tools":[]`, `"tools":[{"function":{}}]`,
		`"tool_choice":"required"`, `"tool_choice":{"type":"function","function":{"name":"x"}},` + addTool, `"use_beam_search":true`,
		`"chat_template":"x"`, `"continue_final_message":true,"add_generation_prompt":true`, `"response_format":{"type":"xml"}`,
		`"response_format":{"type":"json_schema"}`, `"structured_outputs":{"regex":"a","choice":["a"]}`,
		`"allowed_token_ids":[106],"min_tokens":1`, `"allowed_token_ids":[404],"bad_words":["I"]`,
		`"messages":[]`, `"messages":null`, `"messages":[{"content":"a"}]`, `"messages":[{"role":"user","content":5}]`,
		`"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`,
	}
	for _, id := range []string{"-1", "2048", "1099511627776", `"cat"`} {
		bad = append(bad, `"stop_token_ids":[`+id+`]`, `"logit_bias":{"`+strings.Trim(id, `"`)+`":1}`)
		f.post(textPath, `"prompt":[1,`+id+`]`).mentions(http.StatusBadRequest, "prompt[1]").expect("error.param", `"prompt"`)
	}
	for _, members := range bad {
		field, _, _ := strings.Cut(members, ":")
		f.post(chatPath, hello+","+members).mentions(http.StatusBadRequest, strings.Trim(field, `"`)).expect("error.param", field, "error.code", "400")
	}
	f.post(textPath, `"prompt":"a","suffix":"b"`).mentions(http.StatusBadRequest, "suffix")
	f.post(chatPath, hello+",").mentions(http.StatusBadRequest, "not valid JSON").expect("error.type", `"Bad Request"`)
	f.post(chatPath, hello+`,"model":"other"`).mentions(http.StatusNotFound, "org/mini").expect("error.[type,param]", `["NotFoundError","model"]`)
	for _, members := range []string{`"prompt":"a","max_tokens":8192`, `"prompt":"` + strings.Repeat("1", 8192) + `"`, `"prompt":"` + strings.Repeat("1", 1<<20) + `"`} {
		f.post(textPath, members).mentions(http.StatusBadRequest, "maximum context length is 8192 tokens").
			expect("error.[type,param]", `["BadRequestError","input_tokens"]`)
	}
	equal(t, "submitted", len(f.engine.requests), 0)
}

func TestTokenRoutesAgreeWithGeneration(t *testing.T) {
	f := serve(t)
	members := hello + "," + addTool + "," + thinking
	ids := f.post(chatPath, members+`,"return_token_ids":true`).at("prompt_token_ids")
	f.post("/tokenize", members).expect("tokens", ids.Raw, "count", ids.Get("#").Raw, "max_model_len", "8192", "token_strs", "null")
	f.post(chatPath+"/render", members).expect("token_ids", ids.Raw)
	equal(t, "text", f.post("/detokenize", `"tokens":`+ids.Raw).at("prompt").Str, f.prompt())
	f.post("/tokenize", `"prompt":"1<eos>","add_special_tokens":false,"return_token_strs":true`).expect("token_strs", `["1","<eos>"]`)
	f.post(textPath+"/render", `"prompt":[[1],[2,3]]`).expect("#.token_ids", "[[1],[2,3]]")
	f.get("/v1/models").expect("data.#.[id,max_model_len,parent]", `[["org/mini",8192,null],["alias",8192,null]]`)
	f.get("/v1/models/org%2Fmini").expect("id", `"org/mini"`)
}

// dot is an image of one pixel.
const dot = `{"type":"image_url","image_url":{"url":"data:image/gif;base64,R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs="}}`

func TestImageRules(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.MaxStepTokens = 200 })
	with := func(parts string) string { return `"messages":[{"role":"user","content":` + parts + `}]` }

	f.post(chatPath, with(list(2, dot))+`,"mm_processor_kwargs":{"max_soft_tokens":140},"truncate_prompt_tokens":133`).has(http.StatusOK)
	request := f.engine.last()
	equal(t, "images left", len(request.Images), 1)
	image := request.Images[0]
	want := slices.Concat([]int32{2041}, slices.Repeat([]int32{2043}, 121), []int32{2045})
	equal(t, "its tokens", slices.Equal(request.Prompt[image.Start-1:image.End()+1], want), true)

	for members, words := range map[string]string{
		with(list(5, dot)):                                                    "--limit-mm-per-prompt",
		with(`["<|ima","ge|>",` + dot + `]`):                                  "placeholder",
		with(`[{"image_url":"data:,no"}]`):                                    "image 1: ",
		with(list(1, dot)) + `,"truncate_prompt_tokens":20`:                   "cut through an image",
		with(list(1, dot)) + `,"mm_processor_kwargs":{"max_soft_tokens":71}`:  "max_soft_tokens",
		with(list(1, dot)) + `,"mm_processor_kwargs":{"max_soft_tokens":280}`: "--max-num-batched-tokens",
	} {
		f.post(chatPath, members).mentions(http.StatusBadRequest, words)
	}
	serve(t, func(s *setup) { s.model.Model.Vision = nil }).post(chatPath, with(list(1, dot))).mentions(http.StatusBadRequest, "takes no images")
}

// allows reports whether the last request's constraint lets the model say text.
func (f *fixture) allows(text string) bool {
	constraint, ok := f.engine.last().Constraint, true
	for _, token := range f.encode(text) {
		if ok = constraint.Mask().Allows(token); !ok {
			break
		}
		constraint, _ = constraint.Next(token)
	}
	return ok
}

func TestFormatsBecomeConstraints(t *testing.T) {
	f := serve(t)
	const (
		schema  = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`
		thought = "<|channel>thought\nHm.\n<channel|>"
		call    = "<|tool_call>call:add{n:1}<tool_call|>"
		choice  = `"structured_outputs":{"choice":["a"]}`
	)
	for _, c := range []struct{ path, members, allowed, forbidden string }{
		{chatPath, `"response_format":{"type":"json_schema","json_schema":{"name":"a","schema":` + schema + `}}`, `{"n":1}`, thought},
		{chatPath, `"response_format":{"type":"json_object"}`, `{"a":[]}`, "1"},
		{chatPath, `"structured_outputs":{"json":` + strconv.Quote(schema) + `,"json_object":false,"regex":null}`, `{"n":1}`, "{}"},
		{chatPath, `"structured_outputs":{"regex":"[0-9]+"},"response_format":{"type":"text"}`, "12", "a"},
		{chatPath, `"structured_outputs":{"grammar":"root ::= \"x\"+"}`, "xx", "a"},
		{chatPath, choice + "," + thinking, thought + "a", thought + "b"},
		{chatPath, toolHistory[chatPath] + "," + choice, "Hm.<channel|>a", "a<turn|>"},
		{chatPath, addTool + `,"tool_choice":"required"`, call + call, "a"},
		{chatPath, addTool + `,"tool_choice":"required","parallel_tool_calls":false`, call, call + call},
		{chatPath, addTool + `,"tool_choice":{"type":"function","function":{"name":"add"}}`, call, call + call},
		{textPath, `"prompt":"a",` + choice, "a", "b"},
		{"/v1/responses", `"input":"a","text":{"format":{"type":"json_schema","name":"a","schema":` + schema + `}}`, `{"n":1}`, "{}"},
		{"/v1/messages", `"max_tokens":9,"output_config":{"format":{"type":"json_schema","schema":` + schema + `}}`, `{"n":1}`, "{}"},
		{"/v1/messages", toolHistory["/v1/messages"] + `,"tool_choice":{"type":"any"}`, "<channel|>" + call, "<channel|>a"},
	} {
		f.post(c.path, hello+","+c.members).has(http.StatusOK)
		if !f.allows(c.allowed+"<turn|>") || f.allows(c.forbidden) {
			t.Errorf("%s should allow %q and not %q", c.members, c.allowed, c.forbidden)
		}
	}
	f.says(call+"<|tool_response>").post(chatPath, hello+","+addTool+`,"tool_choice":{"function":{"name":"add"}}`).
		expect("choices.0.[message.content,finish_reason]", `["","stop"]`)
	f.post(chatPath, hello+`,"structured_outputs":{"json":{"$dynamicRef":"#a"}}`).mentions(http.StatusBadRequest, "$dynamicRef")
}

func TestTextOnlyTemplateWithHermesAndQwen3(t *testing.T) {
	f := serve(t, func(s *setup) {
		s.model.ToolCallParser, s.model.ReasoningParser = "hermes", "qwen3"
		s.model.ChatTemplate = "{% for m in messages %}{{ m.role + ':' + m.content + ';' }}{% endfor %}{{ tools | tojson }}<think>"
	})
	const call = "<tool_call>\n" + `{"name": "add", "arguments": {"n": 1}}` + "\n</tool_call>"
	f.says("Hm.\n</think>\n\n"+call+"<eos>").post(chatPath, `"tools":[{"function":{"parameters":{},"strict":true,"name":"add"}}],
		"messages":[{"role":"developer","content":["a",{"type":"text","text":"b"}]},{"role":"assistant","content":null}]`).expect(
		"choices.0.message.[reasoning,content,tool_calls.0.function]", `["Hm.",null,{"name":"add","arguments":"{\"n\":1}"}]`)
	equal(t, "prompt", f.prompt(), "system:a\nb;assistant:;"+`[{"type": "function", "function": {"name": "add", "parameters": {}}}]<think>`)
}
