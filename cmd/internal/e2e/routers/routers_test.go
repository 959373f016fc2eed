package routers

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/llm-d/llm-d-kv-cache/pkg/kvcache"
	"github.com/llm-d/llm-d-kv-cache/pkg/kvcache/kvblock"
	"github.com/llm-d/llm-d-kv-cache/pkg/kvevents"
	"github.com/llm-d/llm-d-kv-cache/pkg/kvevents/engineadapter"
	inference "sigs.k8s.io/gateway-api-inference-extension/api/v1"
	"sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/interface/datalayer"
	extractor "sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/datalayer/extractor/metrics"
	source "sigs.k8s.io/gateway-api-inference-extension/pkg/epp/framework/plugins/datalayer/source/metrics"
	gateway "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"
)

const blockTokens = 16

func conversation(number int) chat {
	return chat{Messages: []message{{"user", strings.Repeat(fmt.Sprintf("Note %d. ", number), 120)}}, MaxTokens: 8}
}

func TestRouters(t *testing.T) {
	binary := build(t)
	first, second := startReplica(t, binary, "first"), startReplica(t, binary, "second")
	testIndex(t, first, second)
	testScraper(t, first, second)
}

// index is llm-d's view of the replicas.
type index struct {
	t *testing.T
	*kvcache.Indexer
}

func newIndex(t *testing.T, replicas ...*replica) index {
	tokens, err := kvblock.NewChunkedTokenDatabase(&kvblock.TokenProcessorConfig{BlockSizeTokens: blockTokens})
	must(t, err)
	config, err := kvcache.NewDefaultConfig()
	must(t, err)
	indexer, err := kvcache.NewKVCacheIndexer(t.Context(), config, tokens)
	must(t, err)
	pool := kvevents.NewPool(kvevents.DefaultConfig(), indexer.KVBlockIndex(), tokens, engineadapter.NewVLLMAdapter())
	pool.Start(t.Context())
	t.Cleanup(func() { pool.Shutdown(context.Background()) })

	i, subscribers := index{t, indexer}, kvevents.NewSubscriberManager(pool)
	for _, r := range replicas {
		must(t, subscribers.EnsureSubscriber(t.Context(), r.name, r.events, "kv@", true))
		// A subscriber hears only what follows its connection.
		number := 100
		eventually(t, "the index hears "+r.name, func() bool {
			number++
			r.answer(conversation(number))
			return i.scores(r.render(conversation(number)))[r.name] > 0
		})
	}
	return i
}

// scores gives each replica 1 for a leading block on its device, and less for one
// on its host.
func (i index) scores(tokens []uint32) map[string]float64 {
	scores, err := i.ScoreTokens(i.t.Context(), tokens, model, nil, nil)
	must(i.t, err)
	return scores
}

// tiers returns the tiers in which the index places a prompt's second block.
func (i index) tiers(tokens []uint32) map[string]bool {
	keys, err := i.ComputeBlockKeysFromTokens(i.t.Context(), tokens, model, nil)
	must(i.t, err)
	found, err := i.KVBlockIndex().Lookup(i.t.Context(), keys[1:2], nil)
	must(i.t, err)
	tiers := map[string]bool{}
	for _, entry := range found[keys[1]] {
		tiers[entry.DeviceTier] = true
	}
	return tiers
}

func testIndex(t *testing.T, first, second *replica) {
	i := newIndex(t, first, second)
	turns := map[*replica]chat{}
	for number, r := range []*replica{first, second} {
		turns[r], _ = r.answer(conversation(number))
	}
	for holder, other := range map[*replica]*replica{first: second, second: first} {
		next := other.render(turns[holder])
		blocks := float64(len(other.render(conversation(0)))/blockTokens - 1)
		eventually(t, "the index picks "+holder.name, func() bool {
			scores := i.scores(next)
			return scores[holder.name] >= blocks && scores[other.name] == 0
		})
	}

	offloaded := first.render(turns[first])
	for number := range 6 {
		first.answer(conversation(10 + number))
	}
	eventually(t, "the conversation is on the host alone", func() bool {
		tiers := i.tiers(offloaded)
		return tiers["cpu"] && !tiers["gpu"] && i.scores(offloaded)[first.name] > 0
	})
	if _, cached := first.answer(turns[first]); cached < len(offloaded)/2 {
		t.Errorf("the replica that the index picked had %d of %d tokens cached", cached, len(offloaded))
	}

	testRestart(t, i, first, offloaded)
}

// testRestart shows that the index still finds a prompt after its replica's scheduler has panicked.
func testRestart(t *testing.T, i index, r *replica, prompt []uint32) {
	must(t, r.call(t.Context(), "/debug/fault", map[string]string{"target": "scheduler"}, nil))
	eventually(t, "the replica has restarted", func() bool {
		var state struct{ Epoch int }
		return r.call(t.Context(), "/debug/state", nil, &state) == nil && state.Epoch > 1
	})
	// Events keep their order, so the index has those of the restart once it has a later one.
	later := conversation(20)
	r.answer(later)
	eventually(t, "the index hears the new epoch", func() bool { return i.scores(r.render(later))[r.name] > 0 })
	if i.scores(prompt)[r.name] == 0 {
		t.Error("the index has forgotten a cache that was kept")
	}
}

// scrape reads a replica as the endpoint picker does with its default settings.
func scrape(t *testing.T, r *replica) *datalayer.Metrics {
	endpoint := datalayer.NewEndpoint(&datalayer.EndpointMetadata{MetricsHost: r.host}, datalayer.NewMetrics())
	scraper, err := source.NewHTTPMetricsDataSource("http", "/metrics", "scraper")
	must(t, err)
	families, err := scraper.Poll(t.Context(), endpoint)
	must(t, err)
	plugin, err := extractor.CoreMetricsExtractorFactory("extractor", nil, nil)
	must(t, err)
	must(t, plugin.(*extractor.Extractor).Extract(t.Context(), families, endpoint))
	return endpoint.GetMetrics()
}

func testScraper(t *testing.T, busy, idle *replica) {
	long := conversation(0)
	long.MaxTokens, long.IgnoreEOS = 2500, true
	for range 3 {
		go func() { _ = busy.call(t.Context(), "/v1/chat/completions", long, nil) }() // It ends with the test.
	}
	eventually(t, "the scraper sees the load", func() bool {
		m := scrape(t, busy)
		return m.RunningRequestsSize == 1 && m.WaitingQueueSize == 2 && m.KVCacheUsagePercent > 0 && m.KVCacheUsagePercent < 1
	})
	if m := scrape(t, idle); m.RunningRequestsSize+m.WaitingQueueSize != 0 || m.KVCacheUsagePercent != 0 ||
		m.CacheBlockSize != blockTokens || m.CacheNumBlocks != devicePages {
		t.Errorf("the idle replica reads as %+v", m)
	}
}

func TestManifestsFitTheirTypes(t *testing.T) {
	text, err := os.ReadFile(root + "/docs/scaling/inferencepool.yaml")
	must(t, err)
	documents := bytes.Split(text, []byte("\n---\n"))
	var pool inference.InferencePool
	var route gateway.HTTPRoute
	must(t, yaml.UnmarshalStrict(documents[0], &pool))
	must(t, yaml.UnmarshalStrict(documents[1], &route))
	backend := route.Spec.Rules[0].BackendRefs[0]
	if pool.APIVersion != inference.GroupVersion.String() || string(backend.Name) != pool.Name || string(*backend.Kind) != pool.Kind {
		t.Errorf("the route goes to %+v, and the pool is %+v", backend, pool)
	}
}
