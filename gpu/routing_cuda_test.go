//go:build cuda

package gpu_test

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"troupe/gpu/cuda"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// routingVariable names a file. For each layer of experts that a worker runs, it gets a
// byte with the number of experts that any row chose.
const routingVariable = "TROUPE_TEST_ROUTING"

// mostCountedRows leaves prompts out of that file.
const mostCountedRows = 256

type routeCountingBackend struct{ cuda.Backend }

func (c routeCountingBackend) OpenDevice(setup messages.Setup, rank int, peers ops.Peers) (ops.Device, error) {
	log, err := os.OpenFile(os.Getenv(routingVariable), os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	device, err := c.Backend.OpenDevice(setup, rank, peers)
	return routeCounter{device, log}, err
}

// routeCounter has no graphs, since it waits for the device in each layer.
type routeCounter struct {
	ops.Device
	log *os.File
}

func (c routeCounter) Experts(e ops.Experts) {
	c.Device.Experts(e)
	if e.Logits.Rows > mostCountedRows {
		return
	}
	logits := make([]float32, e.Logits.Rows*e.Logits.Cols)
	if err := c.Download(ops.BytesOf(logits), e.Logits.Addr); err != nil {
		panic(err)
	}
	read := map[int]bool{}
	for row := range slices.Chunk(logits, e.Logits.Cols) {
		best := slices.SortedFunc(slices.Values(row), func(a, b float32) int { return cmp.Compare(b, a) })
		for _, logit := range best[:e.Chosen] {
			read[slices.Index(row, logit)] = true
		}
	}
	must(c.log.Write([]byte{byte(len(read))}))
}

// countExperts reports how many of a layer's experts a step of the 26B-A4B reads, beside
// the number that even routing would give. It counts the step that is timed, and then
// steps like those of `troupe bench serve`.
func (r *rig) countExperts(b *testing.B, loads ...load) {
	const experts, chosen = 128.0, 8.0
	path := filepath.Join(b.TempDir(), "routing")
	r.env = []string{routingVariable + "=" + path}
	r.startWorkers()
	meanOf := func(steps func()) float64 {
		before := len(must(os.ReadFile(path)))
		steps()
		counts, sum := must(os.ReadFile(path))[before:], 0
		for _, count := range counts {
			sum += int(count)
		}
		return float64(sum) / float64(len(counts))
	}
	for _, l := range loads {
		b.Run(l.String(), func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(experts*(1-math.Pow(1-chosen/experts, float64(l.streams))), "experts_if_even")
			b.ReportMetric(meanOf(func() { r.warm(l, 1) }), "in_timed_step")
			requests := r.prefillWords(l)
			b.ReportMetric(meanOf(func() { r.decodeUntil(4, requests) }), "in_first_greedy_steps")
			r.decodeUntil(28, requests)
			b.ReportMetric(meanOf(func() { r.decodeUntil(32, requests) }), "in_later_greedy_steps")
		})
	}
}

// prefillWords runs a prompt for each of a load's streams. Like those of `troupe bench serve`,
// they are drawn from few words, so that many end in the same one.
func (r *rig) prefillWords(l load) (requests []*request) {
	const words, firstWord = 150, 200
	r.freeAll()
	for slot := range l.streams {
		prompt := randomTokens(uint64(slot), l.context)
		for i := range prompt {
			prompt[i] = firstWord + prompt[i]%words
		}
		q := newRequest(prompt, messages.Sampling{TopP: 1, RepetitionPenalty: 1}, 1)
		q.slot = slot
		requests = append(requests, q)
	}
	for together := range slices.Chunk(requests, r.setup.MaxStepTokens/l.context) {
		var rows []messages.Row
		for _, q := range together {
			rows = append(rows, r.row(q, l.context))
		}
		for i, result := range r.step(0, rows...) {
			together[i].apply(rows[i], result)
		}
	}
	return requests
}

// decodeUntil goes on until each request has so many tokens of output.
func (r *rig) decodeUntil(tokens int, requests []*request) {
	for _, q := range requests {
		q.maxTokens = tokens
	}
	r.generate(1, requests...)
}
