package server

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

const messagesPath = "/v1/messages"

var declaredTool = regexp.MustCompile(`declaration:(\w+)`)

func TestAConversationLoadsAndWithdrawsTools(t *testing.T) {
	f := serve(t)
	const tools = `{"name":"find"},{"name":"add","defer_loading":true}`
	const found = `{"role":"assistant","content":[{"type":"tool_use","id":"1","name":"find"}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"tool_reference","tool_name":"add"}]}]}`
	change := func(kind, tool string) string {
		return `{"role":"system","content":[{"type":"` + kind + `","tool":` + tool + `}]}`
	}
	const add = `{"type":"tool_reference","name":"add"}`
	for _, c := range []struct{ moreTools, history, offered, told string }{
		{offered: "find"},
		{history: "," + found, offered: "find add", told: `response:find{value:<|"|>The tool add is now available.`},
		{history: "," + change("tool_addition", add), offered: "find add", told: "system\nThe tool add is now available."},
		{history: "," + found + "," + change("tool_removal", add), offered: "find", told: "The tool add is not available."},
		{history: "," + change("tool_addition", `{"type":"tool_definition","definition":{"name":"mul"}}`), offered: "find mul"},
		{moreTools: `,{"type":"web_search_20250305","name":"web_search"}`, offered: "find"},
		{moreTools: `,{"type":"tool_search_tool_regex_20251119","name":"search"}`, offered: "find add"},
	} {
		f.post(messagesPath, `"max_tokens":9,"tools":[`+tools+c.moreTools+`],"messages":[{"role":"user","content":"a"}`+c.history+"]").has(http.StatusOK)
		var offered []string
		for _, match := range declaredTool.FindAllStringSubmatch(f.prompt(), -1) {
			offered = append(offered, match[1])
		}
		equal(t, c.moreTools+c.history, strings.Join(offered, " "), c.offered)
		contains(t, f.prompt(), c.told)
	}
	contains(t, f.log.String(), "names=web_search_20250305")
	f.post(messagesPath, hello+`,"max_tokens":9,"tools":[{"type":"bash_20250124","name":"bash"}]`).mentions(http.StatusBadRequest, "input_schema")
}

func TestDocumentsOfTextAreText(t *testing.T) {
	f := serve(t)
	ask := func(block string) reply {
		return f.post(messagesPath, `"max_tokens":9,"messages":[{"role":"user","content":[`+block+`,{"type":"text","text":"Why?"}]}]`)
	}
	for _, block := range []string{
		`{"type":"document","title":"A","context":"B","source":{"type":"text","media_type":"text/plain","data":"C"}}`,
		`{"type":"document","title":"A","source":{"type":"content","content":[{"type":"text","text":"B"},{"type":"text","text":"C"}]}}`,
		`{"type":"search_result","title":"A","source":"B","content":[{"type":"text","text":"C"}]}`,
	} {
		ask(block).has(http.StatusOK)
		contains(t, f.prompt(), "user\nA\nB\nC\nWhy?<turn|>")
	}
	ask(`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":""}}`).mentions(http.StatusBadRequest, "send the document's text")
}

func TestAnOutputCapIsLoweredToFit(t *testing.T) {
	f := serve(t)
	for path, members := range map[string]string{messagesPath: hello + `,"max_tokens":32000`, responsesPath: `"input":"a","max_output_tokens":32000`} {
		f.post(path, members).has(http.StatusOK)
		equal(t, path, len(f.engine.last().Prompt)+f.engine.last().MaxTokens, contextTokens)
	}
	long := strings.Repeat("1", contextTokens)
	f.post(responsesPath, fmt.Sprintf(`"input":%q,"max_output_tokens":32000,"truncation":"auto"`, long)).has(http.StatusOK)
	f.post(messagesPath, fmt.Sprintf(`"max_tokens":9,"messages":[{"role":"user","content":%q}]`, long)).mentions(http.StatusBadRequest, "prompt is too long")
	f.post(chatPath, hello+`,"max_tokens":32000`).has(http.StatusBadRequest)
}
