//go:build long || cuda

package e2e

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"troupe/gpu"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

// TestSameBits asks a server with every feature for answers that were first computed
// alone: from each tier, preempted, and across every kind of fault. The test of that
// name in the package gpu varies batches, chunks, graphs and drafts more finely.
func TestSameBits(t *testing.T) {
	models := testmodel.NewLibrary(t.TempDir(), miniModel)
	card := semaphore.NewWeighted(cardBytes(t))
	for _, subject := range bitsSubjects() {
		t.Run(subject.name(), func(t *testing.T) {
			t.Parallel()
			folders := testmodel.Folders{Model: miniModel, Drafter: miniAssistant}
			if subject.kind != trainedKind {
				var err error
				folders, err = models.Folders(subject.kind)
				must(t, err)
			}
			tr := newBitsTrial(t, subject, folders, card)
			tr.check("together, with drafts", tr.together)
			tr.check("from the device cache", tr.fromDeviceCache)
			tr.check("preempted in a crowd", tr.preempted)
			tr.check("from the host tier", tr.fromHostTier)
			for _, m := range subject.mishaps() {
				tr.check("across "+m.name, func() []reply { return tr.across(m) })
			}
			tr.finish()
			t.Logf("%s: done; failed: %t", subject.name(), t.Failed())
		})
	}
}

// trainedKind stands for the test model among the generated kinds.
const trainedKind testmodel.Kind = "mini"

// bitsSubject is a model, and one way to serve it.
type bitsSubject struct {
	kind  testmodel.Kind
	ranks int
	// path is the value of TROUPE_CUDA_PATH, or empty for the hardware's own.
	path string
	// prompts has about the length of each request's prompt, shortest first.
	prompts []int
	// oneStep is set for one step in flight.
	oneStep bool
}

func bitsSubjects() (all []bitsSubject) {
	if !onGPU {
		return []bitsSubject{
			{kind: testmodel.TenToOne, ranks: 1, prompts: []int{20, 110, 300}, oneStep: true},
			{kind: trainedKind, ranks: 2, prompts: []int{20, 110, 300}},
		}
	}
	for _, path := range []string{"", "sm_80"} {
		for _, ranks := range []int{2, 1} {
			all = append(all,
				bitsSubject{kind: testmodel.RealWidth, ranks: ranks, path: path, prompts: []int{20, 1000, 20_500}},
				bitsSubject{kind: testmodel.RealWidthA4B, ranks: ranks, path: path, prompts: []int{20, 1000, 20_500}},
				bitsSubject{kind: trainedKind, ranks: ranks, path: path, prompts: []int{20, 110, 7000}})
		}
	}
	return all
}

func (b bitsSubject) name() string {
	name := strings.TrimSuffix(fmt.Sprintf("%s,ranks=%d,%s", b.kind, b.ranks, b.path), ",")
	if b.oneStep {
		name += ",no-async"
	}
	return name
}

// mishaps has each kind of fault once. Signals go to the last rank.
func (b bitsSubject) mishaps() []mishap {
	otherRank := fmt.Sprintf(" %d ", 2-b.ranks)
	return slices.DeleteFunc(mishaps(), func(m mishap) bool { return strings.Contains(m.name, otherRank) })
}

// bitsTrial is one subject's server, and what it must answer.
type bitsTrial struct {
	*server
	subject bitsSubject
	// requests are seeded, and want has the answer that each got alone.
	requests []body
	want     []reply
	// crowd is how many copies of the first request overflow the device pool.
	crowd int
}

const bitsOutputTokens = 48

// cardBytes is what the servers that run at once may take: nine tenths of the first card.
func cardBytes(t *testing.T) int64 {
	if !onGPU {
		return math.MaxInt64
	}
	return int64(readCard(t, "memory.total")) << 20 / 10 * 9
}

// newBitsTrial waits until the card has room for the subject.
func newBitsTrial(t *testing.T, subject bitsSubject, folders testmodel.Folders, card *semaphore.Weighted) *bitsTrial {
	compute := messages.Float32
	if onGPU {
		compute = messages.BFloat16
	}
	model, err := gpu.Inspect(messages.Setup{
		ModelDir: folders.Model, DrafterDir: folders.Drafter, Compute: compute, KV: compute, DeviceIDs: make([]int, subject.ranks),
	})
	must(t, err)
	// The pool holds the longest request whole, and half as much again.
	longest := slices.Max(subject.prompts) + 2*bitsOutputTokens
	poolPages := model.Layout.PeakPages(longest, 2048) * 3 / 2
	poolBytes := int64(poolPages) * model.Layout.PageBytes

	const processBytes = 3 << 30 // Two contexts, cuBLAS and a step's activations.
	bytes := int64(subject.ranks) * (model.WeightBytes + poolBytes + processBytes)
	must(t, card.Acquire(t.Context(), bytes))
	t.Cleanup(func() { card.Release(bytes) })
	serve := func(flags ...string) *server {
		flags = append(flags, ranks(subject.ranks), fmt.Sprint("--kv-cache-memory-bytes=", poolBytes), "--language-model-only")
		return startModel(t, folders.Model, []string{"TROUPE_CUDA_PATH=" + subject.path, "VLLM_SERVER_DEV_MODE=1"}, flags...)
	}

	began := time.Now()
	tr := &bitsTrial{subject: subject}
	for seed, tokens := range subject.prompts {
		request := story(seed, bitsOutputTokens).with(body{"messages": ask(filler(seed, tokens) + "\nTell me a story.")["messages"]}).scored()
		tr.requests = append(tr.requests, request)
	}

	const hostPools = 4
	flags := []string{
		fmt.Sprint("--kv-offloading-size=", float64(hostPools*poolBytes*int64(subject.ranks))/(1<<30)),
		"--enable-fault-injection", "--enable-prompt-tokens-details", "--worker-timeout=3",
	}
	if folders.Drafter != "" {
		flags = append(flags, strings.Replace(speculation(4), miniAssistant, folders.Drafter, 1))
	}
	if subject.oneStep {
		flags = append(flags, noAsync)
	}
	tr.server = serve(flags...).withHostTier()
	if subject.kind == trainedKind || !onGPU {
		// A card starts one process at a time, so there only the model whose drafts are
		// accepted gets a server without them.
		plain := serve("--no-enable-prefix-caching", "--enforce-eager", noAsync)
		tr.want = tr.askAlone(plain)
		plain.finish()
	} else {
		tr.want = tr.askAlone(tr.server)
	}
	shortest := tr.want[0].PromptTokens + bitsOutputTokens
	tr.crowd = poolPages / model.Layout.PeakPages(shortest, shortest) * 3 / 2
	t.Logf("%s: started, and answered prompts of up to %d tokens alone, in %s",
		subject.name(), tr.longest().PromptTokens, time.Since(began).Round(time.Millisecond))
	return tr
}

// askAlone sends the requests one after another, and empties the cache after each.
func (tr *bitsTrial) askAlone(s *server) (replies []reply) {
	for _, request := range tr.requests {
		replies = append(replies, s.chat(request))
		s.waitIdle()
		if status, text := s.post("/reset_prefix_cache", ""); status != http.StatusOK {
			s.t.Fatalf("reset: status %d: %s", status, text)
		}
	}
	return replies
}

func (tr *bitsTrial) longest() reply { return tr.want[len(tr.want)-1] }

// check compares each reply of a variation with the one that its prompt got alone.
// It reports the first that differs, and goes on.
func (tr *bitsTrial) check(name string, vary func() []reply) {
	name = tr.subject.name() + ", " + name // The lines of all subjects mix in the log.
	began := time.Now()
	replies := vary()
	tr.waitIdle()
	tr.t.Logf("%s: %d answers in %s", name, len(replies), time.Since(began).Round(time.Millisecond))
	for _, got := range replies {
		at := slices.IndexFunc(tr.want, func(want reply) bool { return want.PromptTokens == got.PromptTokens })
		if err := firstDifference(got, tr.want[at]); err != nil {
			tr.t.Errorf("%s, after a prompt of %d tokens: %v", name, got.PromptTokens, err)
			return
		}
	}
}

// expectRise returns a function that waits for the engine to idle, and fails unless a
// counter has risen since this call.
func (s *server) expectRise(name string, labels ...string) func() {
	before := s.metric(name, labels...)
	return func() {
		s.waitIdle()
		if s.metric(name, labels...) == before {
			s.t.Errorf("%s%v did not rise, so the path under test did not run", name, labels)
		}
	}
}

func (tr *bitsTrial) together() []reply {
	switch tr.subject.kind {
	case trainedKind:
		defer tr.expectRise("vllm:spec_decode_num_accepted_tokens_total")()
	case testmodel.RealWidth, testmodel.TenToOne:
		// A drafter with random weights guesses nothing.
		defer tr.expectRise("vllm:spec_decode_num_draft_tokens_total")()
	}
	return tr.chatAll(tr.requests)
}

// hit asks the longest request again, which must find nearly all of its prompt.
func (tr *bitsTrial) hit(counter string) []reply {
	defer tr.expectRise(counter)()
	got := tr.chat(tr.requests[len(tr.requests)-1])
	if got.CachedTokens < got.PromptTokens-2*messages.BlockTokens {
		tr.t.Errorf("%s: %d of %d tokens were cached", counter, got.CachedTokens, got.PromptTokens)
	}
	return []reply{got}
}

func (tr *bitsTrial) fromDeviceCache() []reply { return tr.hit("vllm:prefix_cache_hits_total") }

// fromHostTier comes after the crowd, which has emptied the device tier.
func (tr *bitsTrial) fromHostTier() []reply { return tr.hit("vllm:external_prefix_cache_hits_total") }

func (tr *bitsTrial) preempted() []reply {
	defer tr.expectRise("vllm:num_preemptions_total")()
	// While the worker stands still the crowd gathers, however fast a step is.
	worker := tr.state().Workers[0]
	tr.kill(worker, syscall.SIGSTOP)
	var calls []*call
	for i := range tr.crowd {
		calls = append(calls, tr.open(tr.requests[0].with(body{"cache_salt": fmt.Sprint("copy ", i)})))
	}
	tr.await("the crowd has come", func() bool { return len(tr.state().Requests) == tr.crowd || !alive(worker.PID) })
	resume(worker)
	return tr.collect(calls...)
}

// resume undoes a SIGSTOP.
func resume(child messages.ChildState) {
	_ = syscall.Kill(child.PID, syscall.SIGCONT) // A fault may have ended it.
}

// across causes a fault while the longest request is in the middle of its answer.
func (tr *bitsTrial) across(m mishap) []reply {
	noticed := func() bool { return tr.metric("troupe_transfers_total", "failed") > 0 }
	if m.scope != "" {
		before := tr.restarts()[m.scope]
		noticed = func() bool { return tr.restarts()[m.scope] > before }
	}
	long, worker := tr.stopInMidAnswer()
	m.cause(tr.server)
	// New salts give the host tier something to store.
	calls := []*call{long}
	for _, request := range tr.requests[:len(tr.requests)-1] {
		calls = append(calls, tr.open(request.with(body{"cache_salt": m.name})))
	}
	if m.reloads {
		// A worker needs no keeper, and would finish the answer before the recovery.
		tr.await(m.name+" is noticed", noticed)
	}
	if m.name != fmt.Sprintf("worker %d %s", worker.Rank, syscall.SIGSTOP) {
		resume(worker)
	}
	replies := tr.collect(calls...)
	tr.await(m.name+" is noticed", noticed)
	tr.waitReady()
	return replies
}

// stopInMidAnswer sends the longest request, and stops a worker after its first token
// and well before its last. A GPU may be faster than that, so it tries until it can.
func (tr *bitsTrial) stopInMidAnswer() (long *call, worker messages.ChildState) {
	tr.await("a worker is stopped in the middle of an answer", func() bool {
		worker = tr.state().Workers[0]
		before := tr.metric("vllm:generation_tokens_total")
		long = tr.open(tr.requests[len(tr.requests)-1])
		for deadline := time.Now().Add(patience); long.tokens.Load() == 0 && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
		if !alive(worker.PID) {
			tr.collect(long)
			return false
		}
		tr.kill(worker, syscall.SIGSTOP)
		if tr.metric("vllm:generation_tokens_total")-before < bitsOutputTokens*3/4 && len(tr.state().Requests) > 0 {
			return true
		}
		resume(worker)
		tr.collect(long)
		return false
	})
	return long, worker
}
