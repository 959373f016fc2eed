package server

import (
	"net/http"
	"strings"
	"testing"

	"troupe/messages"
)

const thoughtThenCalls = "<|channel>thought\nAdd.\n<channel|>So" + twoCalls

// toolHistory is one conversation in each API's form.
var toolHistory = map[string]string{
	chatPath: addTool + `,"reasoning_effort":"low","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Add"},
		{"role":"assistant","reasoning_content":"Hm.","tool_calls":[{"id":"c","function":{"name":"add","arguments":"{\"n\":1}"}}]},
		{"role":"tool","tool_call_id":"c","content":[{"type":"text","text":"2"}]}]`,
	"/v1/responses": `"tools":[{"type":"function","name":"add","parameters":{"type":"object","properties":{"n":{"type":"integer"}}}}],
		"reasoning":{"effort":"low"},"instructions":"Be brief.","input":[{"role":"user","content":[{"type":"input_text","text":"Add"}]},
		{"type":"reasoning","content":[{"type":"reasoning_text","text":"Hm."}]},
		{"type":"function_call","call_id":"c","name":"add","arguments":"{\"n\":1}"},{"type":"function_call_output","call_id":"c","output":"2"}]`,
	"/v1/messages": `"tools":[{"name":"add","input_schema":{"type":"object","properties":{"n":{"type":"integer"}}}}],"max_tokens":99,
		"thinking":{"type":"enabled"},"system":[{"type":"text","text":"x-anthropic-billing-header: cch=1;"},
		{"type":"text","text":"Be brief."}],"messages":[{"role":"user","content":"Add"},
		{"role":"assistant","content":[{"type":"thinking","thinking":"Hm."},{"type":"tool_use","id":"c","name":"add","input":{"n":1}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"2"}]}]`,
}

func TestEveryAPIMakesTheSamePrompt(t *testing.T) {
	f := serve(t)
	f.post(chatPath, toolHistory[chatPath]).has(http.StatusOK)
	want := f.prompt()
	if !strings.HasSuffix(want, `Hm.`+"\n"+`<channel|><|tool_call>call:add{n:1}<tool_call|><|tool_response>response:add{value:<|"|>2<|"|>}<tool_response|><|channel>thought`+"\n") {
		t.Fatalf("the prompt is %q", want)
	}
	for path, members := range toolHistory {
		f.post(path, members).has(http.StatusOK)
		equal(t, path, f.prompt(), want)
	}
	equal(t, "count", int(f.post("/v1/messages/count_tokens", toolHistory["/v1/messages"]).at("input_tokens").Int()), len(f.engine.last().Prompt))
}

// outline returns the types of a stream's events, each run of one type once.
func outline(r reply) string {
	var types []string
	for _, kind := range r.at("#.type").Array() {
		if name := strings.TrimPrefix(kind.Str, "response."); len(types) == 0 || types[len(types)-1] != name {
			types = append(types, name)
		}
	}
	return strings.Join(types, " ")
}

func TestResponses(t *testing.T) {
	f := serve(t).says(thoughtThenCalls)
	const summary = "output.#.[type,status,content.0.text,name,arguments]"
	const output = `[["reasoning","completed","Add."],["message","completed","So"],` +
		`["function_call","completed","add","{\"n\":1}"],["function_call","completed","add","{\"n\":2}"]]`
	members := toolHistory["/v1/responses"]
	f.post("/v1/responses", members).expect("status", `"completed"`, summary, output)

	streamed := f.post("/v1/responses", members+`,"stream":true`).expect("@reverse.0.response."+summary, output)
	text := func(kind string) string {
		return " output_item.added content_part.added " + kind + ".delta " + kind + ".done content_part.done output_item.done"
	}
	call := " output_item.added function_call_arguments.delta function_call_arguments.done output_item.done"
	equal(t, "events", outline(streamed), "created in_progress"+text("reasoning_text")+text("output_text")+call+call+" completed")

	f.post("/v1/responses", members+`,"max_output_tokens":6`).expect("[status,incomplete_details.reason]", `["incomplete","max_output_tokens"]`)
}

func TestMessages(t *testing.T) {
	f := serve(t).says(thoughtThenCalls)
	members := toolHistory["/v1/messages"]
	f.post("/v1/messages", members).expect("stop_reason", `"tool_use"`, "content.#.[type,thinking,text,name,input]",
		`[["thinking","Add."],["text","So"],["tool_use","add",{"n":1}],["tool_use","add",{"n":2}]]`)

	streamed := f.post("/v1/messages", members+`,"stream":true`).expect("#.delta.stop_reason", `["tool_use"]`)
	equal(t, "events", outline(streamed),
		"message_start"+strings.Repeat(" content_block_start content_block_delta content_block_stop", 4)+" message_delta message_stop")
	equal(t, "input", streamed.join("#.delta.partial_json"), `{"n":1}{"n":2}`)

	f.post("/v1/messages", members+`,"max_tokens":6`).expect("stop_reason", `"max_tokens"`)
	f.post("/v1/messages", hello).mentions(http.StatusBadRequest, "max_tokens").expect("[type,error.type]", `["error","invalid_request_error"]`)
	f.post("/v1/messages", `"max_tokens":9,"messages":[{"role":"user","content":"a"},{"role":"assistant","content":"It is"}]`)
	equal(t, "a started answer goes on", strings.HasSuffix(f.prompt(), "model\nIt is"), true)
}

func TestACutStreamHasOneEndingThatSaysSo(t *testing.T) {
	f := serve(t).says("12")
	for reason, status := range map[messages.Reason]int{messages.ReasonError: 500, messages.ReasonAbort: 503} {
		f.engine.change(func(e *scriptedEngine) { e.ending = &messages.Ending{Reason: reason, Cause: "it broke"} })
		f.post(chatPath, hello+`,"stream":true`).has(http.StatusOK).expect(
			"#.choices.0.finish_reason", "[null,null,null]", "3.error.message", `"it broke"`, "4", `"DONE"`, "#", "5")
		f.post(chatPath, hello).mentions(status, "it broke")
		equal(t, "messages", outline(f.post("/v1/messages", hello+`,"max_tokens":9,"stream":true`)),
			"message_start content_block_start content_block_delta error")
		f.post("/v1/responses", `"input":"a","stream":true`).expect("#.response.status", `["in_progress","in_progress","failed"]`)
	}
}
