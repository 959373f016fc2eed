//go:build long

package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"troupe/messages"
)

var soakFaults = flag.Int("soak-faults", 2000, "how many faults TestSoak causes, unless -short is given")

const (
	shortSoakFaults = 20
	soakClients     = 8
	// levelFaults is the fewest faults over which memory is judged. Before that the
	// front's bounded histories are still filling.
	levelFaults = 1000
	// hangsOneIn makes stopped children rare, since each takes a timeout to notice.
	hangsOneIn = 40
	// keptShare is the least share of restarts after which a prompt must still be cached.
	// The traffic may evict it, and a keeper may die before it has been stored.
	keptShare = 0.7
)

// TestSoak causes one fault after another under mixed traffic with random
// disconnects, and compares every answer with an undisturbed server's.
func TestSoak(t *testing.T) {
	faults := *soakFaults
	if testing.Short() {
		faults = shortSoakFaults
	}
	t.Setenv("GOMEMLIMIT", "1536MiB")
	flags := []string{devicePages(110), "--max-num-batched-tokens=48", "--worker-timeout=2", "--enable-prompt-tokens-details"}
	s := resilient(t, slices.Concat(trafficFlags, flags)...)
	requests := soakRequests(t)
	plain := startModel(t, miniModel, nil, append(parserFlags, "--no-enable-prefix-caching", noAsync, ranks(2))...)
	k := &soak{server: s, requests: requests, want: plain.chatAll(requests)}
	s.chatAll(requests)
	if faults >= levelFaults {
		s.fillCaches()
	}
	idle := s.idleLevels()

	began := time.Now()
	k.run(faults)
	t.Logf("%d faults in %s, %d answers, restarts %v", k.faults, time.Since(began).Round(time.Second), k.answers.Load(), s.restarts())
	k.expectCacheKept()
	if k.faults >= levelFaults {
		expectLevel(t, k.memory)
	}
	s.await(fmt.Sprintf("the idle front is back to %+v", idle), func() bool {
		now := s.idleLevels()
		return now.goroutines <= idle.goroutines && now.descriptors <= idle.descriptors && now.children == idle.children
	})
}

// soakRequests are short, because many faults make all that are running start over.
func soakRequests(t *testing.T) (requests []body) {
	for i := range 12 {
		count := ask(fmt.Sprintf("Count from 1 to %d.", 3+i)).with(body{"stream": i%2 == 0})
		requests = append(requests, story(i, 8+2*i).scored(), recall(notes(i, 30+2*i)), count)
	}
	// This one is longer than the window.
	requests = append(requests, recall(notes(12, 140)))
	for _, a := range answers(t) {
		if len(a.PromptIDs) < 60 {
			requests = append(requests, a.Request)
		}
	}
	return requests
}

// soak is a server, and the ordinary clients that must not notice its faults.
type soak struct {
	*server
	// want has the undisturbed answer to each of the requests.
	requests []body
	want     []reply
	// calls has each client's latest call.
	calls [soakClients]atomic.Pointer[call]
	// answers counts those that were compared.
	answers atomic.Int64
	// faults counts those caused so far, and memory has a sample for every tenth.
	faults int
	memory []memorySample
	// engineRestarts counts the faults of that scope. The cache is tried across each.
	engineRestarts int
	// cacheKept counts those after which it still had the prompt.
	cacheKept int
}

// run causes the faults under traffic. For the first tenth, nobody reads the log.
func (k *soak) run(faults int) {
	defer k.startClients()()
	defer k.startTraffic(soakTraffic(k.t)...)()
	func() {
		k.output.mutex.Lock()
		defer k.output.mutex.Unlock()
		k.causeFaults(faults / 10)
	}()
	k.causeFaults(faults)
}

// soakTraffic has one client of each costly kind, with pauses that leave the
// engine most of two cores.
func soakTraffic(t testing.TB) []traffic {
	kinds := costlyTraffic(t)
	for i := range kinds {
		kinds[i].clients = 1
		kinds[i].pause = 60 * time.Second
		// A long prompt gains little between faults, and is computed again after most.
		kinds[i].leaveAfter = cmp.Or(kinds[i].leaveAfter, 12*time.Second)
		if kinds[i].name == growingGrammars().name {
			// The soak's small pool does not hold its usual length.
			request := kinds[i].request
			kinds[i].request = func(number int) body { return request(number).with(body{"max_tokens": 1000}) }
		}
	}
	return kinds
}

// startClients returns a function that waits for their last requests.
func (k *soak) startClients() (stop func()) {
	var clients sync.WaitGroup
	var stopping atomic.Bool
	for client := range soakClients {
		k.calls[client].Store(&call{})
		clients.Go(func() {
			for !stopping.Load() {
				k.askOnce(client)
			}
		})
	}
	return func() {
		stopping.Store(true)
		clients.Wait()
	}
}

func (k *soak) askOnce(client int) {
	i := rand.N(len(k.requests))
	request := k.requests[i]
	if rand.N(4) == 0 {
		// A new salt gives the host tier something to store.
		request = request.with(body{"cache_salt": fmt.Sprint(rand.Uint64())})
	}
	c := k.open(request)
	k.calls[client].Store(c)
	leaves := rand.N(5) == 0
	if leaves {
		time.AfterFunc(rand.N(300*time.Millisecond), c.cancel)
	}
	switch got := c.wait(); {
	case got.Err == nil && got.Endings == 1:
		expectSame(k.t, fmt.Sprint("request ", i), got, k.want[i])
		k.answers.Add(1)
	case !leaves || got.Err != nil && !errors.Is(got.Err, context.Canceled):
		k.t.Errorf("request %d failed after %d tokens: %v", i, len(got.IDs), got.Err)
	}
}

// causeFaults goes on until there have been total. Each comes once the last has
// been noticed, the engine has recovered and the streams have advanced.
func (k *soak) causeFaults(total int) {
	for ; k.faults < total && !k.t.Failed(); k.faults++ {
		m := drawMishap()
		if m.scope == "engine" {
			k.askCached()
		}
		before := k.noticed(m.scope)
		m.cause(k.server)
		k.await(fmt.Sprintf("fault %d (%s) is noticed", k.faults, m.name), func() bool { return k.noticed(m.scope) > before })
		k.await("the engine has recovered", func() bool { return k.state().State == "serving" })
		k.awaitTokens()
		if m.scope == "engine" {
			k.engineRestarts++
			if k.askCached() {
				k.cacheKept++
			}
		}
		k.awaitAcquittals()
		if k.faults%10 == 0 {
			k.memory = append(k.memory, k.sampleMemory())
		}
	}
}

// askCached asks a question that nobody else does, and reports whether it was cached.
func (k *soak) askCached() bool {
	const request = 1
	got := k.chat(k.requests[request].with(body{"cache_salt": "kept"}))
	expectSame(k.t, "the cached request", got, k.want[request])
	return got.CachedTokens >= got.PromptTokens-messages.BlockTokens
}

func (k *soak) expectCacheKept() {
	k.t.Logf("the cache had a prompt after %d of %d restarts of the engine", k.cacheKept, k.engineRestarts)
	if float64(k.cacheKept) < keptShare*float64(k.engineRestarts) {
		k.t.Error("the cache does not survive")
	}
}

// awaitAcquittals lets each suspect get further. One that is hit again and again before
// it does, even when it runs alone, cannot be told from a request that causes the faults.
func (k *soak) awaitAcquittals() {
	k.await("no request is a suspect", func() bool {
		return !slices.ContainsFunc(k.state().Requests, func(r messages.RequestState) bool { return r.Suspect })
	})
}

func drawMishap() mishap {
	all := mishaps()
	for {
		m := all[rand.N(len(all))]
		if !strings.Contains(m.name, "stopped") || rand.N(hangsOneIn) == 0 {
			return m
		}
	}
}

// noticed returns a count that a fault of that scope raises. It reads the state
// where it can, since that costs far less than the metrics.
func (k *soak) noticed(scope string) float64 {
	switch scope {
	case "engine":
		return float64(k.state().Epoch)
	case "worker":
		return float64(k.state().Generation)
	case "request":
		return k.metric("troupe_restarts_total", `scope="request"`)
	}
	return k.metric("troupe_transfers_total", "failed")
}

// awaitTokens waits until a quarter of the clients have had further tokens. The
// others may be in the queue, or may not stream.
func (k *soak) awaitTokens() {
	before := map[*call]int64{}
	for client := range k.calls {
		c := k.calls[client].Load()
		before[c] = c.tokens.Load()
	}
	advanced := map[int]bool{}
	k.await("the streams advance", func() bool {
		for client := range k.calls {
			if c := k.calls[client].Load(); c.tokens.Load() > before[c] {
				advanced[client] = true
			}
		}
		return len(advanced) >= soakClients/4
	})
}

// memorySample is the front's memory at one moment, in MiB.
type memorySample struct {
	// heapGoal follows the live heap, without the garbage that comes and goes.
	heapGoal, resident float64
}

func (s *server) sampleMemory() memorySample {
	const mebibyte = 1 << 20
	return memorySample{
		heapGoal: s.metric("go_memstats_next_gc_bytes") / mebibyte,
		resident: s.metric("process_resident_memory_bytes") / mebibyte,
	}
}

// fillCaches sends more grammars and images than the front's caches hold, at 48 MiB
// each. The traffic alone takes over ten minutes to fill them, which would look like a leak.
func (s *server) fillCaches() {
	s.sendUnseen(thousandTools(), 16) // Each takes over 4 MiB.
	s.sendUnseen(smallImages(), 128)  // Each takes over 0.4 MiB once it is resized.
}

// sendUnseen sends that many requests of a kind, with numbers that the traffic never reaches.
func (s *server) sendUnseen(kind traffic, count int) {
	for i := range count {
		s.expectOK(kind.route, kind.request(1_000_000+i))
	}
}

// expectLevel compares the last quarter of the samples with the second. Large
// requests come and go, but a leak raises the lowest of each.
func expectLevel(t *testing.T, samples []memorySample) {
	quarter := len(samples) / 4
	early, late := lowest(samples[quarter:2*quarter]), lowest(samples[3*quarter:])
	t.Logf("the least memory, in MiB, was %+.0f in the second quarter and %+.0f in the last", early, late)
	if late.heapGoal > 1.25*early.heapGoal || late.resident > 1.25*early.resident {
		t.Error("the front's memory grew")
	}
}

func lowest(samples []memorySample) memorySample {
	least := samples[0]
	for _, sample := range samples {
		least.heapGoal = min(least.heapGoal, sample.heapGoal)
		least.resident = min(least.resident, sample.resident)
	}
	return least
}

// levels are what an idle front holds.
type levels struct {
	goroutines, descriptors, children int
}

func (s *server) idleLevels() levels {
	s.waitIdle()
	if transport, ok := http.DefaultTransport.(*http.Transport); ok {
		transport.CloseIdleConnections()
	}
	time.Sleep(200 * time.Millisecond)
	return levels{
		goroutines:  int(s.metric("go_goroutines")),
		descriptors: int(s.metric("process_open_fds")),
		children:    len(childrenOf(s.command.Process.Pid)),
	}
}
