package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestDefaultMemoryIsAShareOfWhatThereIs(t *testing.T) {
	for availableMiB, wantMiB := range map[uint64]int{1024: 1024, 16 << 10: 1536, 64 << 10: 4096, 256 << 10: 8192} {
		equal(t, "MiB", defaultMemory(memlimit.Limit(availableMiB<<20))>>20, wantMiB)
	}
}

func (f *fixture) awaitNothingHeld() {
	f.t.Helper()
	f.await("all memory to be given back", func() bool { return f.config.Model.Budget().HeldBytes() == 0 })
}

func TestAWholeReplyCannotOutgrowTheMemory(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.MemoryBytes = 512 << 20 }).says("1")
	f.engine.change(func(e *scriptedEngine) { e.repeats = true })
	// The choices might have stopped early, so only their growth shows that they do not fit.
	f.post(textPath, `"prompt":"a","n":128,"max_tokens":8000,"logprobs":20`).mentions(http.StatusBadRequest, "GOMEMLIMIT")
	f.awaitNothingHeld()
	f.post(textPath, `"prompt":"a","n":128,"max_tokens":20,"logprobs":20`).has(http.StatusOK).expect("choices.127.logprobs.tokens.#", "20")
	f.awaitNothingHeld()
}

func TestWaitingPromptsAreCounted(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.MemoryBytes = 512 << 20 }).says("1")
	// Each request keeps 1,600 choices, which count as 25 MiB of 53.
	body := `{"stream":true,"n":100,"prompt":` + list(16, `"a"`) + `}`
	first := must(f.open(t.Context(), http.MethodPost, textPath, body))
	equal(t, "status", first.StatusCode, http.StatusOK)
	refused := f.do(http.MethodPost, textPath, body).mentions(http.StatusTooManyRequests, "short of memory")
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	f.post(chatPath, hello+`,"max_tokens":1`).has(http.StatusOK)
	equal(t, "closing", first.Body.Close(), nil)
	f.awaitNothingHeld()
}

func TestJSONInStringsCountsTowardsTheLimitOnValues(t *testing.T) {
	call := `{"function":{"name":"f","arguments":"{\"a\":[` + strings.Repeat("0,", 700_000) + `0]}"}}`
	serve(t).post(chatPath, `"messages":[{"role":"assistant","tool_calls":`+list(3, call)+`}]`).mentions(http.StatusBadRequest, "limit of 2000000 values")
}

func TestABodyIsWeighedAsWhatItParsesTo(t *testing.T) {
	f := serve(t, func(s *setup) { s.model.MemoryBytes = 512 << 20 })
	withArguments := func(text string) string {
		return `"messages":[{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"` + text + `"}}]}]`
	}
	// One turn may have 88 MiB, in which the same number of plain bytes fit.
	f.post("/tokenize", withArguments(strings.Repeat("a", 12<<20))).has(http.StatusOK)
	f.post("/tokenize", withArguments("["+strings.Repeat(`0\u002c`, 800_000)+"0]")).mentions(http.StatusBadRequest, "GOMEMLIMIT")
}

func TestWhatAReplyRepeatsIsCountedAsItsJSON(t *testing.T) {
	f := serve(t).says("1")
	// The template trims vertical tabs, and JSON spells each with six bytes.
	tabs := strings.Repeat(`\u000b`, 1<<20)
	for path, members := range map[string]string{
		"/v1/responses": `"input":"Hello","metadata":{"a":"` + tabs + `"}`,
		chatPath:        `"echo":true,"messages":[{"role":"assistant","content":"` + tabs + `"}]`,
	} {
		response := must(f.open(t.Context(), http.MethodPost, path, `{"stream":true,`+members+`}`))
		if held := f.config.Model.Budget().HeldBytes(); response.StatusCode != http.StatusOK || held < len(tabs) {
			t.Errorf("%s: status %d, with %d bytes counted for an event of %d", path, response.StatusCode, held, len(tabs))
		}
		equal(t, "closing", response.Body.Close(), nil)
		f.awaitNothingHeld()
	}
}

func TestAStreamKeepsItsPixelsButNotItsImageFiles(t *testing.T) {
	f := serve(t).says("1")
	const fileBytes = 8 << 20
	// The decoder stops at the end of the picture, whatever follows it.
	photo := strings.Replace(dot, "ADs=", "ADsA"+strings.Repeat("A", fileBytes), 1)
	response := must(f.open(t.Context(), http.MethodPost, chatPath, `{"stream":true,"messages":[{"role":"user","content":[`+photo+`]}]}`))
	if held := f.config.Model.Budget().HeldBytes(); response.StatusCode != http.StatusOK || held > fileBytes/2 {
		t.Errorf("status %d, with %d bytes counted", response.StatusCode, held)
	}
	equal(t, "closing", response.Body.Close(), nil)
}
