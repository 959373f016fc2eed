package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

var peerURL = flag.String("peer", "", "the URL of a running server, which BenchmarkLoads and BenchmarkOffloadCrash use instead of troupe")

// offloadCrashFlags leave the device too small for the conversations, so that hits lie partly in each tier.
var offloadCrashFlags = []string{
	"--max-model-len=1200", "--kv-cache-memory-bytes=67108864", "--enforce-eager",
	"--enable-prefix-caching", "--kv-offloading-size=2", "--kv-offloading-backend=native",
}

// growingPrompts are conversations of random tokens that grow, are cut back and are asked for in part.
// Such traffic ends vLLM 0.21 with an assertion in its offloading scheduler.
type growingPrompts struct {
	mutex         sync.Mutex
	dice          *rand.Rand
	conversations [12][]int
}

func newGrowingPrompts() *growingPrompts {
	g := &growingPrompts{dice: rand.New(rand.NewPCG(1, 0))}
	for i := range g.conversations {
		g.conversations[i] = g.tokens(300)
	}
	return g
}

func (g *growingPrompts) between(least, most int) int { return least + g.dice.IntN(most-least+1) }

// tokens returns ids that are neither special nor outside the test model's vocabulary.
func (g *growingPrompts) tokens(count int) (ids []int) {
	for range count {
		ids = append(ids, g.between(400, 1900))
	}
	return ids
}

// next adds to one conversation, and returns a request for all of it or for a prefix.
func (g *growingPrompts) next() body {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	which := g.dice.IntN(len(g.conversations))
	prompt := g.conversations[which]
	if len(prompt) >= 1000 {
		prompt = prompt[:g.between(100, 600)]
	}
	prompt = slices.Concat(prompt, g.tokens(g.between(20, 120)))
	g.conversations[which] = prompt
	if g.dice.IntN(10) < 4 {
		prompt = prompt[:g.between(1, len(prompt))]
	}
	return body{"prompt": prompt, "max_tokens": 2, "temperature": 0, "ignore_eos": true, "logprobs": 0}
}

// exchange is a request that was answered, with its tokens and their log-probabilities as JSON.
type exchange struct {
	request body
	answer  string
}

func (s *server) complete(request body) (exchange, error) {
	status, text, err := s.send(http.MethodPost, "/v1/completions", request.String())
	if err != nil {
		return exchange{}, err
	}
	if status != http.StatusOK {
		return exchange{}, fmt.Errorf("status %d: %s", status, text)
	}
	return exchange{request, gjson.Get(text, "choices.0.logprobs.[tokens,token_logprobs]").Raw}, nil
}

// sendGrowingPrompts has four clients send so many requests in all. Each stops at its first failure.
func (s *server) sendGrowingPrompts(requests int) ([]exchange, error) {
	prompts := newGrowingPrompts()
	var answered [4][]exchange
	var clients errgroup.Group
	for client := range answered {
		clients.Go(func() error {
			for range requests / len(answered) {
				done, err := s.complete(prompts.next())
				if err != nil {
					return err
				}
				answered[client] = append(answered[client], done)
			}
			return nil
		})
	}
	err := clients.Wait()
	return slices.Concat(answered[:]...), err
}

func TestTrafficThatCrashesVLLMsOffloading(t *testing.T) { checkOffloadCrash(t, 120, speculation(4)) }

// checkOffloadCrash expects every request to be served with no restart, and compares
// a sample of the answers with those of a server that has no cache.
func checkOffloadCrash(t *testing.T, requests int, flags ...string) {
	const sampled = 12
	s := start(t, slices.Concat(offloadCrashFlags, flags)...)
	answered, err := s.sendGrowingPrompts(requests)
	must(t, err)
	s.expectRan("vllm:prefix_cache_hits_total")
	s.expectRan("vllm:external_prefix_cache_hits_total")

	reference := s.plain()
	for i := len(answered) - 1; i >= 0; i -= requests / sampled {
		want, err := reference.complete(answered[i].request)
		must(t, err)
		if got := answered[i].answer; got != want.answer || gjson.Get(got, "1.#").Int() != 2 {
			t.Errorf("request %d gave %s, and with no cache %s", i, got, want.answer)
		}
	}
}

// BenchmarkOffloadCrash counts the requests, of 2,000, that a server answers before one fails.
func BenchmarkOffloadCrash(b *testing.B) {
	s := &server{url: *peerURL}
	if *peerURL == "" {
		s = start(b, offloadCrashFlags...)
	}
	answered, err := s.sendGrowingPrompts(2000)
	b.ReportMetric(float64(len(answered)), "answered")
	if err != nil {
		b.Errorf("after %d answers: %v", len(answered), err)
	}
}
