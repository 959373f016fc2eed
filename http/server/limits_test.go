package server

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/messages"
)

// list returns a JSON list of count items. Each has its index for %d.
func list(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "%d", fmt.Sprint(i))
	}
	return "[" + strings.Join(items, ",") + "]"
}

func TestEachLimitIsNamed(t *testing.T) {
	f := serve(t)
	for members, want := range map[string]string{
		`"x":` + strings.Repeat("[", 300) + strings.Repeat("]", 300):         "nested more than 256 levels",
		`"x":[` + strings.Repeat("0,", wire.MaxBodyValues) + "0]":            "limit of 2000000 values",
		`"messages":` + list(generate.MaxMessages+1, "{}"):                   "messages has 100001 entries, over the limit of 100000",
		`"messages":[{"role":"user","content":` + list(10_001, `"a"`) + "}]": "messages[0].content has 10001 entries",
		`"tools":` + list(generate.MaxTools+1, "{}"):                         "tools has 4097 entries, over the limit of 4096",
		`"stop":` + list(257, `"a"`):                                         "stop has 257 entries, over the limit of 256",
		`"stop":"` + strings.Repeat("a", 1025) + `"`:                         "stop has 1025 bytes, over the limit of 1024",
		`"stop":` + list(17, `"`+strings.Repeat("a", 1000)+`"`):              "stop has 17000 bytes in all, over the limit of 16384",
		`"bad_words":` + list(1025, `"a"`):                                   "bad_words has 1025 entries",
		`"request_id":"` + strings.Repeat("a", 257) + `"`:                    "request_id has 257 bytes",
		`"n":129`: "n is 129, over the limit of 128",
	} {
		f.post(chatPath, hello+","+members).mentions(http.StatusBadRequest, want)
	}
	f.post(textPath, `"n":128,"prompt":`+list(17, `"a"`)).mentions(http.StatusBadRequest, "prompt has 17 entries, over the limit of 16")
	f.post(chatPath, hello, "X-Request-Id", strings.Repeat("a", 257)).mentions(http.StatusBadRequest, "X-Request-Id")
	f.get("/health", "X-Padding", strings.Repeat("a", 2*maxHeaderBytes)).has(http.StatusRequestHeaderFieldsTooLarge)

	// The refusal does not wait for the body.
	response := must(http.ReadResponse(bufio.NewReader(f.sendRaw(chatPath, wire.MaxBodyBytes+1, "{")), nil))
	equal(t, "status", response.StatusCode, http.StatusRequestEntityTooLarge)
}

func TestAnOpenRequestDoesNotKeepItsBody(t *testing.T) {
	f := serve(t).says("1")
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	// The template trims the spaces away.
	const padding = 2 << 20
	spaces := strings.Repeat(" ", padding)
	chat := `"messages":[{"role":"user","content":"` + spaces + `"}]`
	bodies := map[string]string{
		chatPath: chat, "/v1/messages": chat, "/v1/responses": `"input":"` + spaces + `"`, textPath: `"prompt":"a","unknown":"` + spaces + `"`,
	}
	before := live()
	for path, members := range bodies {
		body := `{"max_tokens":9,"stop":"end","cache_salt":"salt","request_id":"id",` + members + `}`
		conn := f.sendRaw(path, len(body), body)
		defer func() { _ = conn.Close() }()
	}
	f.await("the requests", func() bool { return f.engine.live() == len(bodies) })
	f.await("the bodies to be freed", func() bool { return live()-before < padding/2 })
	runtime.KeepAlive(bodies)
}

func TestOpenRequestsHoldBoundedPixels(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.MaxImages = 999 }).says("1")
	// Each request holds 7 times 1,089 tokens of 6,912 bytes, which is 50 MiB of 284.
	body := `{"stream":true,"mm_processor_kwargs":{"max_soft_tokens":1120},"messages":[{"role":"user","content":` + list(7, dot) + `}]}`
	ctx, leave := context.WithCancel(t.Context())
	for range 4 {
		equal(t, "status", must(f.open(ctx, http.MethodPost, chatPath, body)).StatusCode, http.StatusOK)
	}
	f.do(http.MethodPost, chatPath+"/render", body).mentions(http.StatusTooManyRequests, "short of memory")
	leave()
	f.await("room for images", func() bool { return f.do(http.MethodPost, chatPath+"/render", body).status == http.StatusOK })
}

// workloads take a scale, of which 10 is ten times the usual size.
var workloads = map[string]func(f *fixture, scale int){
	"25000 tokens of conversation": func(f *fixture, scale int) {
		const turns = `{"role":"user","content":"The code for Ada is %d. The quiet baker painted a drum near the tower."},` +
			`{"role":"assistant","content":"The old queen watched a coat near the tower. The quiet owl painted a ladder."}`
		count := f.post("/tokenize", `"messages":`+list(540*scale, turns)).has(http.StatusOK).at("count").Int()
		equal(f.t, fmt.Sprint(count, " tokens are enough"), count >= int64(25_000*scale), true)
	},
	"100 tools": func(f *fixture, scale int) {
		const tool = `{"function":{"name":"f%d","description":"Tool %d.","parameters":{"type":"object","properties":{"a":{"type":"string"}}}}}`
		f.post("/tokenize", hello+`,"tools":`+list(100*scale, tool)).has(http.StatusOK)
	},
	"500 thinking parts": func(f *fixture, scale int) {
		parts := list(500*scale, `{"type":"thinking","thinking":"`+strings.Repeat("hm ", 30)+`"}`)
		for _, path := range []string{"/tokenize", "/v1/messages/count_tokens"} {
			f.post(path, `"messages":[{"role":"assistant","content":`+parts+`}]`).has(http.StatusOK)
		}
	},
	"200 open streams": func(f *fixture, scale int) {
		ctx, leave := context.WithCancel(context.Background())
		for range 200 * scale {
			response := must(f.open(ctx, http.MethodPost, chatPath, `{`+hello+`,"stream":true}`))
			must(response.Body.Read(make([]byte, 1)))
		}
		equal(f.t, "open streams", f.engine.live(), 200*scale)
		leave()
		f.await("the streams to close", func() bool { return f.load.Load() == 0 })
	},
}

func TestMemoryGrowsNoFasterThanTheInput(t *testing.T) {
	f := serve(t).says("1")
	allocated := func(work func()) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		work()
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	for name, work := range workloads {
		usual, tenfold := allocated(func() { work(f, 1) }), allocated(func() { work(f, 10) })
		// The margin is for slices, which grow in steps.
		if tenfold > 15*usual {
			t.Errorf("%s: ten times the input allocates %.1f times the memory", name, tenfold/usual)
		}
	}
}

// measure also reports CPU time, the client's included, which other work on the
// machine disturbs less than it does the clock.
func measure(b *testing.B, work func()) {
	spent := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	before := spent()
	for b.ReportAllocs(); b.Loop(); {
		work()
	}
	b.ReportMetric((spent()-before)/float64(b.N), "cpu-ms/op")
}

func BenchmarkScale(b *testing.B) {
	for name, work := range workloads {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/x%d", name, scale), func(b *testing.B) {
				f := serve(b).says("1")
				measure(b, func() { work(f, scale) })
			})
		}
	}
}

func BenchmarkThousandChunks(b *testing.B) {
	f := serve(b, func(s *setup) { s.server.ForceIncludeUsage = true }).says("1")
	f.engine.change(func(e *scriptedEngine) { e.repeats = true })
	measure(b, func() { f.post(chatPath, hello+`,"stream":true,"max_tokens":1000`).has(http.StatusOK) })
}

// FuzzRequest checks that any body gets a reply or a client error, in JSON, and
// that whatever reaches the engine is what the engine may trust.
func FuzzRequest(f *testing.F) {
	for _, members := range toolHistory {
		f.Add("{" + members + "}")
	}
	f.Add(`{` + agentTools + `,"input":[{"id":"a"}],"previous_response_id":"b"}`)
	f.Add(`{"prompt":[[1,2],"a"],"echo":true,"logprobs":2,"max_tokens":0,"n":2,"stop":["a"],"tokens":[5],"logit_bias":{"3":1}}`)
	f.Add(`{` + hello + `,"input":"a","max_tokens":9,"stream":true,"truncate_prompt_tokens":-1,"bad_words":["a"],"min_tokens":1}`)
	f.Add(`{` + hello + `,` + addTool + `,"tool_choice":"required","response_format":{"type":"json_schema","schema":{"enum":[1]}}}`)
	server := serve(f, func(s *setup) { s.model.MaxImages = 0 }, withStore).says(thoughtThenCalls)
	f.Fuzz(func(t *testing.T, body string) {
		for path := range server.modelRoutes {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			recorder := httptest.NewRecorder()
			server.http.Handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodPost, path, strings.NewReader(body)))
			cancel()
			text := recorder.Body.String()
			if recorder.Code >= statusClientGone || !recorder.Flushed && !gjson.Valid(text) || strings.Contains(server.log.String(), "panicked") {
				t.Fatalf("%s: status %d: %s\n%s", path, recorder.Code, text, server.log)
			}
		}
		server.engine.change(func(e *scriptedEngine) {
			for _, request := range e.requests {
				checkTrusted(t, request)
			}
			e.requests, e.streams = nil, nil
		})
	})
}

func checkTrusted(t *testing.T, r messages.Request) {
	if len(r.Prompt) == 0 || r.MaxTokens < 1 || len(r.Prompt)+r.MaxTokens > contextTokens {
		t.Errorf("a prompt of %d tokens may have %d more", len(r.Prompt), r.MaxTokens)
	}
	lists := append([][]int32{r.Prompt, r.Sampling.Allowed, r.Sampling.StopTokens}, r.Sampling.BadWords...)
	for _, bias := range r.Sampling.Bias {
		lists = append(lists, []int32{bias.Token})
	}
	for _, tokens := range lists {
		for _, token := range tokens {
			equal(t, "a token is in the vocabulary", token >= 0 && token < 2048, true)
		}
	}
}

// BenchmarkLargestRefusal is the slowest kind of refusal: a body just under the
// limit, which must be read before its prompt is known to be too long.
func BenchmarkLargestRefusal(b *testing.B) {
	f := serve(b)
	body := `{"messages":[{"role":"user","content":"` + strings.Repeat("word ", wire.MaxBodyBytes/5-20) + `"}]}`
	measure(b, func() { f.do(http.MethodPost, chatPath, body).has(http.StatusBadRequest) })
}
