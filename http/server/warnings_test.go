package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"troupe/http/internal/api/wire"
)

func TestEveryRouteNamesAFieldThatNothingReads(t *testing.T) {
	f := serve(t)
	bodies := map[string]string{
		chatPath: hello, chatPath + "/render": hello, "/tokenize": hello, messagesPath + "/count_tokens": hello,
		messagesPath: hello + `,"max_tokens":9`, responsesPath: `"input":"a"`,
		textPath: `"prompt":"a"`, textPath + "/render": `"prompt":"a"`, "/detokenize": `"tokens":[5]`,
	}
	for path := range f.modelRoutes {
		for range 2 {
			f.post(path, bodies[path]+`,"model":"alias","max_tokns":5,"unset":null`).has(http.StatusOK)
		}
		equal(t, "lines for "+path, strings.Count(f.log.String(), "route="+path+" names=max_tokns trace_id="), 1)
	}
	equal(t, "lines", strings.Count(f.log.String(), "\n"), len(bodies))
}

func TestUnreadFieldsAreNamedAtAnyDepthAndAsText(t *testing.T) {
	f := serve(t)
	f.post(chatPath, `"messages":[{"role":"user","content":[{"type":"text","text":"a","loud":"secret"}]}],"a\nb\u001b":1,"`+strings.Repeat("c", 9000)+`":1`)
	contains(t, f.log.String(), `names="messages.content.loud, a\nb\x1b, `+strings.Repeat("c", 64)+`" `)
	equal(t, "a value is in the log", strings.Contains(f.log.String(), "secret"), false)
}

func TestFieldsThatAreReadAreNotNamed(t *testing.T) {
	f := serve(t).says(thoughtThenCalls)
	for path, members := range toolHistory {
		f.post(path, members+`,"top_k":5,"logit_bias":{"5":1},"chat_template_kwargs":{"any":1},"stream":true`).has(http.StatusOK)
	}
	f.post(chatPath, hello+`,"response_format":{"type":"json_schema","json_schema":{"name":"a","strict":true,"schema":{"type":"object"}}}`).has(http.StatusOK)
	f.post(chatPath, hello+`,"response_format":{"type":"structural_tag","triggers":["<"],"structures":[{"begin":"<a","schema":{},"end":">"}]}`).has(http.StatusOK)
	f.post(chatPath, `"messages":[{"role":"assistant","tool_calls":[{"type":"function","id":"1","function":{"name":"a"}}]}]`).has(http.StatusOK)
	output := f.post(responsesPath, toolHistory[responsesPath]).at("output").Raw
	f.post(responsesPath, `"input":`+output).has(http.StatusOK)
	f.post("/tokenize", `"prompt":"a","content":"a","add_special_tokens":true,"add_special":true`).has(http.StatusOK)
	// A refused request has not been read to its end.
	f.post(chatPath, hello+`,"model":"other"`).has(http.StatusNotFound)
	equal(t, "the log", f.log.String(), "")
}

func TestFieldsThatAreReadAndHaveNoEffectAreNamed(t *testing.T) {
	f := serve(t, func(s *setup) {
		s.model.ReasoningParser = ""
		s.model.PriorityScheduling = false
	})
	const capped = hello + `,"max_tokens":9`
	f.post(chatPath, hello+`,"reasoning_effort":"none","priority":0`).has(http.StatusOK)
	f.post(messagesPath, capped+`,"thinking":{"type":"disabled"}`).has(http.StatusOK)
	equal(t, "the log of requests that ask for nothing", f.log.String(), "")

	for _, test := range []struct{ path, members, name string }{
		{chatPath, hello + `,"reasoning_effort":"low"`, "reasoning_effort"},
		{responsesPath, `"input":"a","reasoning":{"effort":"low"}`, "reasoning.effort"},
		{messagesPath, capped + `,"thinking":{"type":"enabled","budget_tokens":5}`, "thinking.type"},
		{chatPath, hello + `,"priority":-1`, "priority"},
		{"/tokenize", `"prompt":"a","add_special":false`, "add_special"},
		{textPath, `"prompt":"a","stream":true,"prompt_logprobs":0`, "prompt_logprobs"},
		{responsesPath, `"input":"a","include":["reasoning.encrypted_content"]`, "reasoning.encrypted_content"},
		{messagesPath, capped + `,"system":[{"type":"image","source":{"type":"url","url":"data:,"}}]`, "system"},
	} {
		f.post(test.path, test.members).has(http.StatusOK)
		contains(t, f.log.String(), "route="+test.path+" names="+test.name+" ")
	}
}

func TestWarningsComeAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &logBuffer{}
		warnings := newWarningLog(slog.New(slog.NewTextHandler(log, nil)))
		report := func(name string) { warnings.report("/", "", []wire.Warning{{Message: "ignored", Name: name}}) }
		lines := func() int { return strings.Count(log.String(), "\n") }
		for i := range 1000 {
			report(fmt.Sprint(i))
		}
		equal(t, "lines at once", lines(), warningBurst)
		time.Sleep(warningEvery)
		report("0")
		report("999")
		contains(t, log.String(), "names=999")
		equal(t, "lines a moment later", lines(), warningBurst+1)
		time.Sleep(forgetWarningsAfter)
		report("0")
		equal(t, "lines much later", lines(), warningBurst+2)
	})
}
