//go:build cuda

package gpu_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"troupe/gpu/internal/ops"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

var timeDeterministic = flag.Bool("deterministic", false, "time the 31B as it runs under --deterministic")

// load is a step in which each stream computes tokens after context, and gets drafts.
type load struct{ streams, context, tokens, drafts int }

func (l load) String() string {
	return fmt.Sprintf("%dx%d_after_%d_drafts_%d", l.streams, l.tokens, l.context, l.drafts)
}

var (
	oneStream       = load{1, 1024, 1, 0}
	sixteen         = load{16, 1024, 1, 0}
	sixteenDrafting = load{16, 1024, 5, 4}
	loads           = []load{oneStream, {1, 1024, 5, 4}, sixteen, sixteenDrafting, {64, 512, 1, 0}, {1, 65536, 1, 0}, {1, 0, 4096, 0}}
)

const (
	usedPages   = 64 * 363 // by the largest load
	copiedPages = 1024
)

// Benchmark31B drives a keeper and a worker with random weights by frames, so a
// step's time lacks only the scheduler and HTTP. Run it with -benchtime 20x.
func Benchmark31B(b *testing.B) {
	folders := must(testmodel.Write(b.TempDir(), testmodel.Gemma31B, 1, miniDir))
	for _, format := range []messages.DType{messages.BFloat16, messages.FP8} {
		b.Run(string(format), func(b *testing.B) {
			setup := withDrafter(setupFor(folders.Model, 1), folders.Drafter, 4)
			setup.Deterministic = *timeDeterministic
			setup.DummyWeights, setup.KV, setup.KVBytes, setup.HostBytes = true, format, 0, 2<<30
			setup.MaxStepTokens, setup.MaxContextTokens = 4096, 1<<17
			if format == messages.FP8 {
				setup.Quantization = format
			}
			r := newRig(b, setup)
			r.workers[0].BusyPoll()
			r.fillPool()
			for _, l := range loads {
				b.Run(l.String(), func(b *testing.B) { r.timeSteps(b, l) })
			}
			b.Run("copies", r.timeCopies)
			b.Run("restart", r.timeRestarts)
			b.Run("canary", r.timeCanary)
			if testing.Verbose() {
				r.printProfiles()
			}
		})
	}
}

func pageRun(first, count, step int) []messages.Page {
	pages := make([]messages.Page, count)
	for i := range pages {
		pages[i] = messages.Page(first + i*step)
	}
	return pages
}

// fillPool spreads the KV of one prompt over the pages that loads use. That is far
// quicker than computing it all, and no kinder to the card than real KV.
func (r *rig) fillPool() {
	r.warm(load{streams: 1, tokens: 2048}, 1)
	r.growHost()
	first := pageRun(0, copiedPages, 1)
	err := r.copyPages(messages.Host, first, first)
	for end := min(usedPages, r.ready[0].DevicePages); end > copiedPages && err == nil; end -= copiedPages {
		err = r.copyPages(messages.Device, first, pageRun(end-copiedPages, copiedPages, 1))
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// warm runs a load some times, and returns the rows that repeat it. It returns
// none if the card is too small.
func (r *rig) warm(l load, steps int) []messages.Row {
	sampling := messages.Sampling{Temperature: 1, TopK: 64, TopP: 0.95, RepetitionPenalty: 1}
	rows, used := make([]messages.Row, l.streams), 0
	for slot := range rows {
		row := messages.Row{
			Request: uint64(slot + 1), Slot: slot, Position: l.context,
			Tokens: randomTokens(uint64(slot), l.tokens), Drafts: l.drafts, Sample: true,
			Start: &messages.Start{Sampling: sampling, PromptTokens: l.context, History: randomTokens(0, l.context)},
		}
		for group, perBlock := range r.model.Layout.PagesPerBlock {
			first := r.model.Layout.FirstBlock(messages.Group(group), l.context)
			row.Tables[group] = messages.Table{FirstBlock: first, Pages: pageRun(used, (messages.Blocks(l.context+l.tokens)-first)*perBlock, 1)}
			used += len(row.Tables[group].Pages)
		}
		rows[slot] = row
	}
	if used > r.ready[0].DevicePages {
		return nil
	}
	for range steps {
		if r.step(l.drafts, rows...)[0].NonFinite {
			r.t.Fatal("the logits are not finite")
		}
		for i := range rows {
			rows[i].Start, rows[i].Tables = nil, [messages.MaxGroups]messages.Table{}
		}
	}
	return rows
}

func milliseconds(elapsed time.Duration, steps int) float64 {
	return elapsed.Seconds() * 1000 / float64(steps)
}

// timeSteps runs a prompt a tenth as often as a decode step.
func (r *rig) timeSteps(b *testing.B, l load) {
	warmSteps, every := 4, 1
	if l.tokens > ops.MaxShortRows {
		warmSteps, every = 1, 10
	}
	rows, steps, inWorker := r.warm(l, warmSteps), 0, time.Duration(0)
	if rows == nil {
		b.Skip("the card has too few pages")
	}
	for i := 0; b.Loop(); i++ {
		if i%every == 0 {
			r.workers[0].send(&messages.Step{Rows: rows, DraftTokens: l.drafts})
			done, _ := await[*messages.StepDone](r.workers[0])
			steps, inWorker = steps+1, inWorker+done.Elapsed
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(b.Elapsed(), steps), "ms/step")
	b.ReportMetric(milliseconds(inWorker, steps), "ms_in_worker")
}

// timeCopies moves scattered pages each way, and then decodes while they move.
func (r *rig) timeCopies(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	rows, host, device := r.warm(oneStream, 4), pageRun(0, copiedPages, 1), pageRun(copiedPages, copiedPages, 3)
	for _, c := range []messages.Copy{{To: messages.Host, Source: device, Destination: host}, {To: messages.Device, Source: host, Destination: device}} {
		began := time.Now()
		if err := r.copyPages(c.To, c.Source, c.Destination); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(copiedPages*float64(r.model.Layout.PageBytes)/time.Since(began).Seconds()/1e9, "GB/s_to_"+c.To.String())

		const copies, steps = 20, 30 // The copies outlast the steps.
		for range copies {
			r.keepers[0].send(&c)
		}
		began = time.Now()
		for range steps {
			r.step(0, rows...)
		}
		b.ReportMetric(milliseconds(time.Since(began), steps), "ms/step_while_to_"+c.To.String())
		for range copies {
			await[*messages.CopyDone](r.keepers[0])
		}
	}
}

// timeCanary times the full canary as it comes in use: on a new worker.
func (r *rig) timeCanary(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	r.startWorkers()
	began := time.Now()
	r.fullCanary()
	b.ReportMetric(milliseconds(time.Since(began), 1), "ms")
}

// timeRestarts runs from a worker's SIGKILL to its successor's first tokens. With
// drafts, those wait for cuBLAS.
func (r *rig) timeRestarts(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for _, l := range []load{sixteen, sixteenDrafting} {
		began := time.Now()
		r.startWorkers()
		r.warm(l, 1)
		b.ReportMetric(milliseconds(time.Since(began), 1), fmt.Sprint("ms_with_drafts_", l.drafts))
	}
}

func (r *rig) printProfiles() {
	r.env = []string{profileVariable + "=1"}
	r.startWorkers()
	for _, l := range loads {
		fmt.Println("profile of", r.setup.KV, l)
		r.warm(l, 2)
	}
}
