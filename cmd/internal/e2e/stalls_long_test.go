//go:build long

package e2e

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"image/color"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

// stallFlags make a server in which each kind of stall is easy to cause.
func stallFlags(endpoint string) []string {
	return []string{
		"--otlp-traces-endpoint=" + endpoint, "--stall-threshold=0.01", "--worker-timeout=2", "--max-num-seqs=2",
		"--scheduling-policy=priority", "--max-logprobs=500",
	}
}

// timedStream is a client that notes when each event reaches it.
type timedStream struct {
	// traceID is that of its reply.
	traceID string
	// hangUp closes its connection.
	hangUp context.CancelFunc
	// reading is locked to make the client stop reading.
	reading sync.Mutex
	// ended is set once there is no more to read.
	ended atomic.Bool

	// mutex guards the field below.
	mutex sync.Mutex
	// arrivals has the time of each event.
	arrivals []time.Time
}

func (s *server) openTimed(request body) *timedStream {
	ctx, hangUp := context.WithCancel(s.t.Context())
	request = request.with(body{"stream": true, "return_token_ids": true, "priority": 1})
	sent, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+chatAPI.path, strings.NewReader(request.String()))
	must(s.t, err)
	response, err := http.DefaultClient.Do(sent) //nolint:bodyclose // The goroutine closes it.
	must(s.t, err)
	c := &timedStream{traceID: response.Header.Get("X-Trace-Id"), hangUp: hangUp}
	go func() {
		defer func() { _ = response.Body.Close() }()
		defer c.ended.Store(true)
		lines := bufio.NewScanner(response.Body)
		// After a pause, one event has all the tokens that the client was behind.
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			c.reading.Lock()
			c.mutex.Lock()
			if strings.HasPrefix(lines.Text(), "data:") {
				c.arrivals = append(c.arrivals, time.Now())
			}
			c.mutex.Unlock()
			c.reading.Unlock()
		}
	}()
	s.awaitEvents(c, 3)
	return c
}

func (c *timedStream) times() []time.Time {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.arrivals)
}

func (s *server) awaitEvents(c *timedStream, more int) {
	before := len(c.times())
	s.await("the stream goes on", func() bool { return len(c.times()) >= before+more || c.ended.Load() })
}

// saw reports whether the client had a gap that began and ended when the span did, give or
// take a tenth of its length and 5 ms.
func (c *timedStream) saw(span otlptest.Span) (gap time.Duration, agrees bool) {
	tolerance := span.End.Sub(span.Start)/10 + 5*time.Millisecond
	times := c.times()
	for i := 1; i < len(times); i++ {
		if times[i-1].Sub(span.Start).Abs() < tolerance && times[i].Sub(span.End).Abs() < tolerance {
			return times[i].Sub(times[i-1]), true
		}
	}
	return 0, false
}

// stallKind says how to cause one kind of stall.
type stallKind struct {
	// cause is the name that its span must give.
	cause string
	// stream is the request that is stalled.
	stream body
	// stall stalls it, and returns the id of the trace that is responsible, or "". No two
	// attempts may find each other's work in a cache.
	stall func(s *server, c *timedStream, attempt int) (traceID string)
}

func stallKinds(t *testing.T, attempt int) []stallKind {
	endless := story(1, 6000)
	slowMasks := askUnder(wordOptions(`([a-zA-Z ,.]* "%s")`, 4000+attempt), 100)
	return []stallKind{
		{"prompt", endless, func(s *server, _ *timedStream, attempt int) string {
			return s.traceOf(ask(strings.Repeat(fmt.Sprintf("Note %d. ", attempt), 300)).with(body{"max_tokens": 1}))
		}},
		{"image", endless, func(s *server, _ *timedStream, attempt int) string {
			picture := askAboutSquare(t, 768, 768, color.RGBA{R: 200, G: uint8(attempt), A: 255})
			return s.traceOf(picture.with(body{"max_tokens": 1, "mm_processor_kwargs": body{"max_soft_tokens": 280}}))
		}},
		{"preemption", endless, func(s *server, _ *timedStream, _ int) string {
			return s.traceOf(story(2, 100).with(body{"n": 2, "priority": 0}))
		}},
		{"late-mask", slowMasks, func(_ *server, c *timedStream, _ int) string { return c.traceID }},
		{"slow-client", endless.with(body{"logprobs": true, "top_logprobs": 500}), stopReading},
		{"slow-step", endless, func(s *server, _ *timedStream, _ int) string {
			worker := s.state().Workers[0]
			s.kill(worker, syscall.SIGSTOP)
			time.Sleep(500 * time.Millisecond)
			s.kill(worker, syscall.SIGCONT)
			return ""
		}},
		{"scheduling", endless, func(s *server, _ *timedStream, _ int) string {
			s.signal(syscall.SIGSTOP)
			time.Sleep(500 * time.Millisecond)
			s.signal(syscall.SIGCONT)
			return ""
		}},
		{"recovery", endless, hangWorker},
	}
}

func (s *server) traceOf(request body) string { return s.chat(request).Header.Get("X-Trace-Id") }

// stopReading leaves the stream unread for two seconds after its request has paused. The
// client times its gap from that pause, since the engine went on until the buffers were full.
func stopReading(s *server, c *timedStream, _ int) string {
	c.reading.Lock()
	s.waitRequests(1, "paused")
	c.mutex.Lock()
	c.arrivals = append(c.arrivals, time.Now())
	c.mutex.Unlock()
	time.Sleep(2 * time.Second)
	before := debugRoute[[]report.Request](s, "/debug/requests?id="+c.traceID)[0].OutputTokens
	c.reading.Unlock()
	s.await("the request goes on", func() bool {
		return debugRoute[[]report.Request](s, "/debug/requests?id="+c.traceID)[0].OutputTokens > before
	})
	return c.traceID
}

func hangWorker(s *server, c *timedStream, _ int) string {
	before := s.restarts()["worker"]
	s.kill(s.state().Workers[0], syscall.SIGSTOP)
	s.await("the hang is noticed", func() bool { return s.restarts()["worker"] > before })
	s.awaitEvents(c, 3)
	return debugRoute[[]report.Incident](s, "/debug/incidents")[0].TraceID
}

// stallAttempts is how often a stall may fail to agree with the client's clock, which a busy
// machine delays by any amount.
const stallAttempts = 8

// expectStalls causes each kind of stall, and finds it in the collector.
func (s *server) expectStalls(t *testing.T, traceOf func(id string) otlptest.Spans) {
	found := map[string]otlptest.Span{}
	for attempt := range stallAttempts {
		for _, kind := range stallKinds(t, attempt) {
			if _, done := found[kind.cause]; done {
				continue
			}
			if stall, ok := s.tryStall(kind, attempt, traceOf); ok {
				found[kind.cause] = stall
			} else if attempt == stallAttempts-1 {
				t.Fatalf("no stall by %s had the right link and the client's length", kind.cause)
			}
		}
	}

	hang := found["recovery"]
	entry := regexp.MustCompile(`incident=` + hang.Attributes["troupe.incident"] + ` .* pause_seconds=([\d.]+)`)
	s.await("the incident is logged", func() bool { return entry.MatchString(s.log()) })
	logged, err := strconv.ParseFloat(entry.FindStringSubmatch(s.log())[1], 64)
	if length := hang.End.Sub(hang.Start).Seconds(); err != nil || length < 1 || logged < length-0.01 || logged > length+0.01 {
		t.Errorf("the log gives a pause of %v seconds for a stall of %v", logged, length)
	}
}

// fewPagesFlags make a server that has the pages for one request of full length, but not two.
func fewPagesFlags(endpoint string) []string {
	return append(stallFlags(endpoint), "--max-model-len=512", devicePages(48))
}

// expectStallForPages needs a server with fewPagesFlags. Both requests are admitted, and grow
// until the stream has to give way.
func (s *server) expectStallForPages(traceOf func(id string) otlptest.Spans) {
	kind := stallKind{"preemption", story(1, 480), func(s *server, _ *timedStream, _ int) string {
		return s.traceOf(story(2, 400).with(body{"priority": 0}))
	}}
	for attempt := range stallAttempts {
		if _, ok := s.tryStall(kind, attempt, traceOf); ok {
			return
		}
	}
	s.t.Error("no stall for lack of pages had the right link and the client's length")
}

// tryStall stalls one stream, and reports whether its longest stall is as it should be.
func (s *server) tryStall(kind stallKind, attempt int, traceOf func(id string) otlptest.Spans) (otlptest.Span, bool) {
	c := s.openTimed(kind.stream)
	responsible := kind.stall(s, c, attempt)
	s.awaitEvents(c, 3)
	c.hangUp()
	s.waitIdle()
	roots := func(traceID string) otlptest.Spans {
		return traceOf(traceID).Where(func(span otlptest.Span) bool { return span.ParentID == "" })
	}
	s.await("the traces have arrived", func() bool {
		return len(roots(c.traceID)) > 0 && (responsible == "" || len(roots(responsible)) > 0)
	})
	stalls := traceOf(c.traceID).Named("stall")
	if len(stalls) == 0 {
		return otlptest.Span{}, false
	}
	stall := slices.MaxFunc(stalls, func(a, b otlptest.Span) int { return cmp.Compare(a.End.Sub(a.Start), b.End.Sub(b.Start)) })
	linked := len(stall.Links) == 0
	if responsible != "" {
		linked = slices.ContainsFunc(roots(responsible), func(root otlptest.Span) bool { return slices.Equal(stall.Links, []string{root.ID}) })
	}
	cause := stall.Attributes["troupe.stall.cause"]
	gap, agrees := c.saw(stall)
	s.t.Logf("%s: the longest stall is %v by %s, linked: %t; the client's gap: %v", kind.cause, stall.End.Sub(stall.Start), cause, linked, gap)
	return stall, cause == kind.cause && linked && agrees
}

// The sampler takes nothing here, so the stalled requests and their causes arrive only for being slow.
func TestEachKindOfStallNamesItsCause(t *testing.T) {
	collector := otlptest.Start(t)
	env := []string{"OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_TRACES_SAMPLER=always_off"}
	s := startModel(t, miniModel, env, append(stallFlags(collector.GRPC), "--trace-slow-requests=0.005")...)
	s.expectStalls(t, func(traceID string) otlptest.Spans {
		return collector.Spans().Where(func(span otlptest.Span) bool { return span.TraceID == traceID })
	})
}
