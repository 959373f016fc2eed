package server

import (
	"net/http"
	"testing"
)

const chatTools = `"tools":[{"type":"function","function":{"name":"run"}},{"type":"custom","custom":{"name":"patch","description":"Edit.",
	"format":{"type":"grammar","grammar":{"syntax":"lark","definition":"start: LINE+"}}}}]`

func TestChatHasCustomToolsToo(t *testing.T) {
	// The last call has another key, so its input is known only at the reply's end.
	f := serve(t).says(callOf("patch", "input:'*** \"b\"\n+猫'") + callOf("run", "n:1") + callOf("patch", "text:'c'") + "<turn|>")
	whole := f.post(chatPath, chatTools+","+hello).expect("choices.0.message.tool_calls.#.[type,function,custom]",
		`[["custom",{"name":"patch","input":"*** \"b\"\n+猫"}],["function",{"name":"run","arguments":"{\"n\":1}"}],["custom",{"name":"patch","input":"c"}]]`)
	contains(t, f.prompt(), "declaration:patch{description:<|\"|>Edit.\n\nThe input must match this lark grammar:\nstart: LINE+", "properties:{input:")

	streamed := f.post(chatPath, chatTools+","+hello+`,"stream":true`)
	const parts = "#.choices.0.delta.tool_calls.0|"
	equal(t, "the first input", streamed.join(parts+"#(index==0)#.custom.input"), "*** \"b\"\n+猫")
	equal(t, "the arguments", streamed.join(parts+"#(index==1)#.function.arguments"), `{"n":1}`)
	equal(t, "the last input", streamed.join(parts+"#(index==2)#.custom.input"), "c")

	f.post(chatPath, chatTools+`,"messages":[{"role":"user","content":"a"},`+whole.at("choices.0.message").Raw+"]").has(http.StatusOK)
	contains(t, f.prompt(), callOf("patch", "input:'*** \"b\"\n+猫'")+callOf("run", "n:1")+callOf("patch", "input:'c'"))

	const choice = `{"type":"custom","custom":{"name":"patch"}}`
	f.says(callOf("patch", "input:'a'") + "<turn|>")
	for _, choice := range []string{choice, `{"type":"allowed_tools","allowed_tools":{"mode":"required","tools":[` + choice + `]}}`} {
		f.post(chatPath, chatTools+","+hello+`,"tool_choice":`+choice).expect("choices.0.message.tool_calls.0.custom.input", `"a"`)
		equal(t, "the call is forced", f.engine.last().Constraint != nil, true)
	}
}
