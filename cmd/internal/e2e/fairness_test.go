package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"troupe/tracing/report"
)

// lineUp sends requests in order while the worker is stopped. So the engine has
// them all before its first step ends, however busy the machine is.
func (s *server) lineUp(requests ...body) (calls []*call) {
	s.t.Helper()
	worker := s.state().Workers[0].PID
	must(s.t, syscall.Kill(worker, syscall.SIGSTOP))
	choices := 0
	for _, request := range requests {
		calls = append(calls, s.open(request))
		n, _ := request["n"].(int)
		choices += max(1, n)
		s.await("the scheduler has the request", func() bool {
			return s.metric("vllm:num_requests_running")+s.metric("vllm:num_requests_waiting") >= float64(choices)
		})
	}
	must(s.t, syscall.Kill(worker, syscall.SIGCONT))
	return calls
}

// patientWorker keeps a worker that lineUp has stopped from being replaced.
const patientWorker = "--worker-timeout=600"

// firstTokens returns when each choice of a reply got its first token, in order.
func (s *server) firstTokens(r reply) (moments []time.Time) {
	s.t.Helper()
	var choices []report.Request
	s.await("the reply has ended", func() bool {
		choices = debugRoute[[]report.Request](s, "/debug/requests?id="+r.ID)
		return len(choices) > 0 && !slices.ContainsFunc(choices, func(c report.Request) bool { return c.Reason == "" })
	})
	for _, c := range choices {
		moments = append(moments, c.Arrived.Add(time.Duration(c.FirstTokenSeconds*float64(time.Second))))
	}
	slices.SortFunc(moments, time.Time.Compare)
	return moments
}

// expectOvertaken lines requests up, and expects the last to get its first token
// before the middle choice of the first does.
func (s *server) expectOvertaken(requests ...body) {
	s.t.Helper()
	var replies []reply
	for _, c := range s.lineUp(requests...) {
		replies = append(replies, c.wait())
		must(s.t, c.reply.Err)
	}
	earlier, later := s.firstTokens(replies[0]), s.firstTokens(replies[len(replies)-1])
	if !later[0].Before(earlier[len(earlier)/2]) {
		s.t.Error("the last request waited for the first")
	}
}

func reading(seed, tokens int) body { return ask(filler(seed, tokens)).with(body{"max_tokens": 1}) }

func startWithSmallSteps(t *testing.T) *server {
	return start(t, "--scheduling-policy=priority", "--max-num-batched-tokens=64", "--language-model-only", patientWorker)
}

func TestHigherPriorityGetsTheBudgetFirst(t *testing.T) {
	startWithSmallSteps(t).expectOvertaken(reading(1, 400).with(body{"priority": 1}), reading(2, 500))
}

func TestShortPromptRunsBesideALongOne(t *testing.T) {
	// The second long prompt keeps the short one out of the first one's last step,
	// in which either could get its token first.
	startWithSmallSteps(t).expectOvertaken(reading(3, 500), reading(4, 500), ask("Hello").with(body{"max_tokens": 1}))
}

func TestHigherPriorityTakesASlot(t *testing.T) {
	s := start(t, "--scheduling-policy=priority", "--max-num-seqs=1", patientWorker)
	low := story(1, 40).with(body{"priority": 1}).scored()
	replies := s.collect(s.lineUp(low, ask("Hello"))...)
	s.expectRan("vllm:num_preemptions_total")
	if !onGPU {
		expectSame(t, "the request that made way", replies[0], s.chat(low))
	}
}

func TestChoicesTakeTurnsWithOtherRequests(t *testing.T) {
	s := start(t, "--max-num-seqs=4", patientWorker)
	s.expectOvertaken(story(1, 4).with(body{"n": 32}), ask("Hello"))

	// Choices that hold every slot give one up.
	s.waitIdle()
	many := s.open(story(2, 4000).with(body{"n": 4}))
	s.waitRequests(4, "decoding")
	s.expectHello()
	if live := len(s.state().Requests); live < 4 {
		t.Errorf("the other request waited until only %d choices were left", live)
	}
	many.cancel()
	many.wait()
}

func TestChoicesComputeAndScoreTheirPromptOnce(t *testing.T) {
	const choices = 12
	s := start(t)
	request := body{"prompt": filler(1, 300), "max_tokens": 1, "echo": true, "logprobs": 5, "temperature": 1}
	status, together := s.post("/v1/completions", request.with(body{"n": choices}).String())
	expect(t, "the status", status, http.StatusOK)
	s.waitIdle()
	promptTokens := gjson.Get(together, "usage.prompt_tokens").Int()
	// A choice computes at most the prompt's last block for itself.
	if computed := s.metric("vllm:iteration_tokens_total_sum"); computed < float64(promptTokens) || computed > float64(promptTokens+choices*16) {
		t.Errorf("%v tokens were computed for a prompt of %d", computed, promptTokens)
	}

	_, alone := s.post("/v1/completions", request.String())
	scores := func(reply string, choice int) string {
		return fmt.Sprint(gjson.Get(reply, fmt.Sprintf("choices.%d.logprobs.token_logprobs", choice)).Array()[:promptTokens])
	}
	for choice := range choices {
		expect(t, "the prompt's scores", scores(together, choice), scores(alone, 0))
	}
}

// An engine runs its requests side by side only when dozens of them have mail at once.
func TestManyChoicesAtOnceAnswerAsTheyDoInTurns(t *testing.T) {
	const choices = 40
	request := body{
		"prompt": []string{filler(1, 20), filler(2, 20)}, "n": choices, "max_tokens": 8, "stop": []string{"the", "."},
		"temperature": 1, "seed": 7, "echo": true, "logprobs": 2,
	}
	answers := func(running int) []gjson.Result {
		status, text := start(t, fmt.Sprint("--max-num-seqs=", running)).post("/v1/completions", request.String())
		expect(t, "the status", status, http.StatusOK)
		found := gjson.Get(text, "choices").Array()
		if len(found) != 2*choices {
			t.Fatalf("the reply has %d choices, want %d", len(found), 2*choices)
		}
		return found
	}
	atOnce, inTurns := answers(2*choices), answers(8)
	for i := range atOnce {
		expect(t, fmt.Sprint("choice ", i), atOnce[i].Raw, inTurns[i].Raw)
	}
}

// writtenBytes counts all that the front has written, its frames included.
func (s *server) writtenBytes() (written int) {
	s.t.Helper()
	counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.command.Process.Pid))
	must(s.t, err)
	_, after, _ := strings.Cut(string(counts), "wchar:")
	_, err = fmt.Sscan(after, &written)
	must(s.t, err)
	return written
}

func TestChoicesSendTheirOptionsOnce(t *testing.T) {
	const choices = 32
	s := start(t)
	random, words := rand.New(rand.NewPCG(1, 0)), make([]string, 1024)
	for i := range words {
		for len(words[i]) < 240 {
			words[i] += fmt.Sprint(random.Uint32())
		}
	}
	request := story(1, 4).with(body{"bad_words": words})
	before := s.writtenBytes()
	s.chat(request)
	s.waitIdle()
	once := s.writtenBytes() - before

	before = s.writtenBytes()
	must(t, s.open(request.with(body{"n": choices, "max_tokens": 64, "stream": false})).wait().Err)
	if written := s.writtenBytes() - before; written > choices/4*once {
		t.Errorf("the front wrote %d bytes for %d choices, and %d for one", written, choices, once)
	}
}

// expectStatus expects a chat request to get exactly that status, and a message with words.
func (s *server) expectStatus(want int, request body, words string) {
	s.t.Helper()
	if status, text := s.post("/v1/chat/completions", request.String()); status != want || !strings.Contains(text, words) {
		s.t.Errorf("status %d, want %d with %q: %.300s", status, want, words, text)
	}
}

func TestMoreChoicesThanTheQueueHoldsAreABadRequest(t *testing.T) {
	s := start(t, "--max-num-seqs=1", "--max-queued-requests=2")
	s.expectStatus(http.StatusBadRequest, story(1, 2).with(body{"n": 4}), "--max-queued-requests")
	must(t, s.open(story(1, 2).with(body{"n": 3})).wait().Err)
}

func TestQueueIsBoundedByBytes(t *testing.T) {
	s := start(t, "--max-queued-bytes=1048576")
	// A choice may leave 256 scores of 200 bytes unread.
	scored := func(choices int) body {
		return story(1, 8000).with(body{"n": choices, "logprobs": true, "top_logprobs": 20})
	}
	s.expectStatus(http.StatusBadRequest, scored(20), "--max-queued-bytes")
	// The second round shows that the first gave all its bytes back.
	for range 2 {
		first := s.open(scored(10))
		s.waitTokens(1, first)
		s.expectStatus(http.StatusTooManyRequests, scored(10), "--max-queued-bytes")
		first.cancel()
		first.wait()
		s.waitIdle()
	}
}
