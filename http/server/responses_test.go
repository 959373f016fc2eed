package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	responsesPath = "/v1/responses"
	// agentTools has a function, a custom tool, two namespaces that share a name, and a hosted tool.
	agentTools = `"tools":[{"type":"function","name":"run"},
		{"type":"custom","name":"patch","description":"Edit.","format":{"type":"grammar","syntax":"lark","definition":"start: LINE+"}},
		{"type":"namespace","name":"mcp__sums__","description":"Sums.","tools":[{"type":"function","name":"add","description":"Add."},{"type":"custom","name":"note"}]},
		{"type":"namespace","name":"cart","tools":[{"type":"function","name":"add"}]},
		{"type":"web_search"}]`
)

func callOf(name, arguments string) string {
	return "<|tool_call>call:" + name + "{" + strings.ReplaceAll(arguments, "'", `<|"|>`) + "}<tool_call|>"
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from %q", want, text)
		}
	}
}

func TestCallsComeBackAsTheirToolsWereDeclared(t *testing.T) {
	f := serve(t).says(callOf("mcp__sums__add", "n:1") + callOf("cart__add", "") + callOf("note", "input:'a'") +
		callOf("patch", "input:'*** \"b\"\n+猫'") + callOf("run", "") + callOf("add", "") + "<turn|>")
	const summary = "output.#.[type,namespace,name,arguments,input]"
	const output = `[["function_call","mcp__sums__","add","{\"n\":1}"],["function_call","cart","add","{}"],["custom_tool_call","mcp__sums__","note","a"],` +
		`["custom_tool_call","patch","*** \"b\"\n+猫"],["function_call","run","{}"],["function_call","add","{}"]]`
	f.post(responsesPath, agentTools+`,"input":"a"`).expect(summary, output, "tools.#", "5")
	contains(t, f.prompt(), "declaration:mcp__sums__add{description:<|\"|>Sums.\n\nAdd.", "declaration:cart__add{", "declaration:note{", "lark grammar:\nstart: LINE+", "properties:{input:")
	equal(t, "tools in the prompt", strings.Count(f.prompt(), "declaration:"), 5)
	contains(t, f.log.String(), `only a hosted service can run" route=/v1/responses names=web_search `, `not enforced" route=/v1/responses names=patch `)

	streamed := f.post(responsesPath, agentTools+`,"input":"a","stream":true`).expect("@reverse.0.response."+summary, output)
	const deltas = `#(type=="response.custom_tool_call_input.delta")#.delta`
	equal(t, "deltas", streamed.join(deltas), "a*** \"b\"\n+猫")
	equal(t, "the input comes as it is made", len(streamed.at(deltas).Array()) > 2, true)
	contains(t, outline(streamed), "output_item.added custom_tool_call_input.delta custom_tool_call_input.done output_item.done")
	streamed.expect(`#(type=="response.custom_tool_call_input.done")#.input`, `["a","*** \"b\"\n+猫"]`)
}

func TestPastCallsReachTheModelAsItWroteThem(t *testing.T) {
	f := serve(t)
	f.post(responsesPath, agentTools+`,"instructions":"One.","input":[{"role":"developer","content":"Two."},{"role":"user","content":"a"},
		{"type":"additional_tools","role":"developer","tools":[{"type":"function","name":"later"}]},{"type":"web_search_call"},
		{"type":"function_call","call_id":"1","namespace":"cart","name":"add","arguments":"{\"n\":1}"},
		{"type":"custom_tool_call","call_id":"2","name":"patch","input":"+b"},
		{"type":"function_call_output","call_id":"1","output":"c"},{"type":"custom_tool_call_output","call_id":"2","output":"d"}]`).has(http.StatusOK)
	contains(t, f.prompt(), "<|turn>system\nOne.\n\nTwo.<|tool>", "declaration:later{",
		callOf("cart__add", "n:1")+callOf("patch", "input:'+b'"), `response:cart__add{value:<|"|>c`, `response:patch{value:<|"|>d`)
	contains(t, f.log.String(), "names=web_search_call")
}

func TestAClientCanSearchForTools(t *testing.T) {
	f := serve(t).says(callOf("tool_search", "query:'sums'") + "<turn|>")
	const search = `"tools":[{"type":"tool_search","execution":"client","description":"Find tools.","parameters":{"type":"object"}}],`
	const summary = "output.#.[type,execution,arguments]"
	const output = `[["tool_search_call","client",{"query":"sums"}]]`
	call := f.post(responsesPath, search+`"input":"a"`).expect(summary, output).at("output.0")
	streamed := f.post(responsesPath, search+`"input":"a","stream":true`).expect("@reverse.0.response."+summary, output)
	equal(t, "events", outline(streamed), "created in_progress output_item.added output_item.done completed")

	turn := call.Raw + `,{"type":"tool_search_output","execution":"client","call_id":` + call.Get("call_id").Raw +
		`,"tools":[{"type":"namespace","name":"sums","tools":[{"type":"function","name":"add"}]}]}`
	f.says(callOf("add", "")+"<turn|>").post(responsesPath, search+`"input":[{"role":"user","content":"a"},`+turn+","+turn+"]").
		expect("output.#.[namespace,name]", `[["sums","add"]]`)
	contains(t, f.prompt(), callOf("tool_search", "query:'sums'"), `response:tool_search{value:<|"|>These tools are now available: add`)
	equal(t, "a tool that was found twice", strings.Count(f.prompt(), "declaration:add"), 1)
}

func TestToolsThatCannotBeOfferedAreRefused(t *testing.T) {
	f := serve(t)
	var many []string
	for i := range 4096 {
		many = append(many, fmt.Sprintf(`{"name":"b%d"}`, i))
	}
	for members, words := range map[string]string{
		`"tools":[{"type":"local_shell"}]`:                                                                 "declare it as a function",
		`"tools":[{"name":"a__b"},{"type":"namespace","name":"a","tools":[{"name":"b"}]}]`:                 "rename one",
		`"tools":[{"type":"namespace","name":"a","tools":[{"type":"namespace","name":"b"}]}]`:              "tools[0].tools[0].type",
		`"tools":[{"type":"web_search"}],"tool_choice":"required"`:                                         "there are no tools",
		agentTools + `,"tool_choice":{"type":"web_search"}`:                                                "tool_choice.type",
		`"tools":[{"name":"c"},{"type":"namespace","name":"a","tools":[` + strings.Join(many, ",") + "]}]": "limit of 4096",
	} {
		f.post(responsesPath, members+`,"input":"a"`).mentions(http.StatusBadRequest, words)
	}
}

func withStore(s *setup) { s.model.StoreResponses = true }

func TestAStoredConversationMakesTheSamePrompt(t *testing.T) {
	f := serve(t, withStore).says(thoughtThenCalls)
	const settings = `"tools":[{"name":"add"}],"reasoning":{"effort":"low"},`
	const question = `{"role":"user","content":"Add"}`
	for _, streamed := range []string{"false", "true"} {
		first := f.post(responsesPath, settings+`"instructions":"Not kept.","input":"Add","stream":`+streamed)
		if streamed == "true" {
			first.text = first.at("@reverse.0.response").Raw
		}
		id := first.expect("store", "true").at("id")
		equal(t, "the stored response", f.get(responsesPath+"/"+id.Str).text, first.text)

		result := `{"type":"function_call_output","output":"2","call_id":` + first.at("output.2.call_id").Raw + "}"
		f.post(responsesPath, settings+`"store":false,"input":[`+question+","+strings.Trim(first.at("output").Raw, "[]")+","+result+"]").has(http.StatusOK)
		want := f.prompt()
		contains(t, want, "Add.", "So", callOf("add", "n:2"), "response:add")

		second := f.post(responsesPath, settings+`"input":[`+result+`],"previous_response_id":`+id.Raw).expect("previous_response_id", id.Raw)
		equal(t, "by previous_response_id", f.prompt(), want)
		references := ""
		for _, item := range first.at("output.#.id").Array() {
			references += `{"type":"item_reference","id":` + item.Raw + "},"
		}
		references = strings.Replace(references, `"type":"item_reference",`, "", 1)
		f.post(responsesPath, settings+`"store":false,"input":[`+question+","+references+result+"]").has(http.StatusOK)
		equal(t, "by item_reference", f.prompt(), want)

		f.do(http.MethodDelete, responsesPath+"/"+id.Str, "").expect("[id,deleted]", "["+id.Raw+",true]")
		f.get(responsesPath+"/"+id.Str).mentions(http.StatusNotFound, "is not stored")
		f.post(responsesPath, settings+`"previous_response_id":`+second.at("id").Raw).has(http.StatusOK)
		equal(t, "a later turn outlives the first", strings.HasPrefix(f.prompt(), strings.TrimSuffix(want, "<|channel>thought\n")), true)
	}
}

func TestInputItemsComeInPages(t *testing.T) {
	f := serve(t, withStore)
	first := f.post(responsesPath, `"input":"a"`)
	path := responsesPath + "/" + f.post(responsesPath, `"input":"b","previous_response_id":`+first.at("id").Raw).at("id").Str + "/input_items"
	const texts = "[data.#.content.0.text,has_more]"
	f.get(path).expect(texts, `[["b","Hi there","a"],false]`, "data.#.type", `["message","message","message"]`)
	page := f.get(path+"?order=asc&limit=2").expect(texts, `[["a","Hi there"],true]`)
	f.get(path+"?order=asc&after="+page.at("last_id").Str).expect(texts, `[["b"],false]`)
	for _, parameter := range []string{"limit", "order", "after"} {
		f.get(path+"?"+parameter+"=0").mentions(http.StatusBadRequest, parameter)
	}
}

func TestOnlyWhatWasStoredIsFound(t *testing.T) {
	f := serve(t, withStore, func(s *setup) { s.server.APIKeys = []string{"key"} })
	key := []string{"X-Api-Key", "key"}
	unstored := f.post(responsesPath, `"input":"a","store":false`, key...).expect("store", "false")
	f.post(responsesPath, `"input":"a","previous_response_id":`+unstored.at("id").Raw, key...).mentions(http.StatusNotFound, "send the whole conversation")
	f.post(responsesPath, `"input":[{"id":`+unstored.at("output.0.id").Raw+"}]", key...).mentions(http.StatusNotFound, "is not stored")
	f.do(http.MethodDelete, responsesPath+"/"+unstored.at("id").Str, "", key...).has(http.StatusNotFound)

	stored := f.post(responsesPath, `"input":"a"`, key...)
	f.get(responsesPath + "/" + stored.at("id").Str).has(http.StatusUnauthorized)
	itemID := stored.at("output.0.id").Raw
	f.post(responsesPath, `"input":[{"role":"user","content":"Forged","id":`+itemID+"}]", key...).has(http.StatusOK)
	f.post(responsesPath, `"input":[{"id":`+itemID+"}]", key...).has(http.StatusOK)
	contains(t, f.prompt(), "Hi there")
}

func TestWithoutAStoreTheErrorSaysWhatToSet(t *testing.T) {
	f := serve(t)
	const variable = "VLLM_ENABLE_RESPONSES_API_STORE=1"
	id := f.post(responsesPath, `"input":"a","store":true`).expect("store", "false").at("id")
	contains(t, f.log.String(), variable)
	for _, members := range []string{`"input":"a","previous_response_id":` + id.Raw, `"input":[{"type":"item_reference","id":"msg_1"}]`} {
		f.post(responsesPath, members).mentions(http.StatusBadRequest, variable).mentions(http.StatusBadRequest, "set store to false")
	}
	f.get(responsesPath+"/"+id.Str).mentions(http.StatusNotFound, variable)
	f.do(http.MethodDelete, responsesPath+"/"+id.Str, "").mentions(http.StatusNotFound, variable)
}

func TestTheStoreKeepsWithinItsShareOfMemory(t *testing.T) {
	small := func(s *setup) { s.model.MemoryBytes = 512 << 20 }
	f := serve(t, small, withStore)
	limits := f.bodies.Limits()
	equal(t, "memory for requests and for the store", limits.HeldBytes+limits.StoreBytes, serve(t, small).bodies.Limits().HeldBytes)

	// The filler is stored, but never reaches the prompt.
	large := func(bytes int) string {
		return `"input":[{"role":"user","content":"a","filler":"` + strings.Repeat("a", bytes) + `"}]`
	}
	var ids []string
	for range 5 {
		ids = append(ids, f.post(responsesPath, large(limits.StoreBytes/5)).has(http.StatusOK).at("id").Str)
	}
	f.get(responsesPath + "/" + ids[0]).has(http.StatusNotFound)
	item := `{"id":` + f.get(responsesPath+"/"+ids[1]+"/input_items").at("first_id").Raw + "}"
	f.post(responsesPath, `"store":false,"input":[`+strings.Repeat(item+",", 999)+item+"]").mentions(http.StatusBadRequest, "a stored one may take")
	f.post(responsesPath, large(limits.StoreBytes/2)).mentions(http.StatusBadRequest, "set store to false")
	f.post(responsesPath, large(limits.StoreBytes/2)+`,"store":false`).has(http.StatusOK)
	f.await("requests to let go of their memory", func() bool { return f.bodies.HeldBytes() == 0 })
}
