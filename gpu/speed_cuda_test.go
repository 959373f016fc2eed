//go:build cuda

package gpu_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"troupe/gpu/internal/ops"
	"troupe/gpu/testmodel"
	"troupe/messages"
)

// These benchmarks drive a keeper and a worker with random weights by frames, so a
// step's time lacks only the scheduler and HTTP. Run them with -benchtime 20x.

var timeDeterministic = flag.Bool("deterministic", false, "time the steps as they run under --deterministic")

// load is a step in which each stream computes tokens after context, and gets drafts.
type load struct{ streams, context, tokens, drafts int }

func (l load) String() string {
	return fmt.Sprintf("%dx%d_after_%d_drafts_%d", l.streams, l.tokens, l.context, l.drafts)
}

var (
	oneStream       = load{1, 1024, 1, 0}
	oneDrafting     = load{1, 1024, 5, 4}
	sixteen         = load{16, 1024, 1, 0}
	sixteenDrafting = load{16, 1024, 5, 4}
	longPrompt      = load{1, 0, 4096, 0}
)

// crowd is so many streams that decode after 512 tokens.
func crowd(streams int) load { return load{streams, 512, 1, 0} }

const (
	// promptTokens is the length of the prompt whose KV all loads read.
	promptTokens = 2048
	copiedPages  = 1024
)

func Benchmark31B(b *testing.B) {
	folders := must(testmodel.Write(b.TempDir(), testmodel.Gemma31B, 1, miniDir))
	for _, format := range []messages.DType{messages.BFloat16, messages.FP8} {
		b.Run(string(format), func(b *testing.B) {
			loads := []load{oneStream, oneDrafting, sixteen, sixteenDrafting, crowd(64), {1, 65536, 1, 0}, longPrompt}
			setup := timedSetup(folders)
			if format == messages.FP8 {
				setup.Quantization = format
				setup.KV = format
				loads = append(loads, crowd(128))
			}
			r := timeLoads(b, setup, loads...)
			b.Run("copies", r.timeCopies)
			b.Run("restart", r.timeRestarts)
			b.Run("canary", r.timeCanary)
			b.Run("profile", func(b *testing.B) { r.printProfiles(b, loads...) })
		})
	}
}

// BenchmarkOneRankOfTwo times a model of half the 31B's heads, MLP and vocabulary on
// one rank. That is one rank's work out of two, but for what the ranks exchange and for
// sampling from the other half of the vocabulary.
func BenchmarkOneRankOfTwo(b *testing.B) {
	folders := must(testmodel.Write(b.TempDir(), testmodel.Gemma31B, 1, miniDir))
	halveConfig(b, folders.Model)
	halveConfig(b, folders.Drafter)
	loads := []load{oneStream, oneDrafting, sixteen, sixteenDrafting}
	r := timeLoads(b, timedSetup(folders), loads...)
	b.Run("profile", func(b *testing.B) { r.printProfiles(b, loads...) })
}

func Benchmark26BA4B(b *testing.B) {
	folders := must(testmodel.Write(b.TempDir(), testmodel.Gemma26BA4B, 1, miniDir))
	loads := []load{oneStream, sixteen, crowd(64), crowd(256), longPrompt}
	r := timeLoads(b, timedSetup(folders), loads...)
	b.Run("routing", func(b *testing.B) { r.countExperts(b, sixteen, crowd(64), crowd(256)) })
	b.Run("profile", func(b *testing.B) { r.printProfiles(b, loads...) })
}

func BenchmarkLlama1B(b *testing.B) {
	folders := must(testmodel.Write(b.TempDir(), testmodel.Llama1BShape, 1, miniDir))
	loads := []load{oneStream, crowd(256)}
	r := timeLoads(b, timedSetup(folders), loads...)
	b.Run("profile", func(b *testing.B) { r.printProfiles(b, loads...) })
}

func timedSetup(folders testmodel.Folders) messages.Setup {
	setup := setupFor(folders.Model, 1)
	if folders.Drafter != "" {
		setup = withDrafter(setup, folders.Drafter, 4)
	}
	setup.Deterministic = *timeDeterministic
	setup.DummyWeights = true
	setup.KVBytes = 0
	setup.HostBytes = 2 << 30
	setup.MaxStepRows = 256
	setup.MaxStepTokens = 4096
	setup.MaxContextTokens = 1 << 17
	return setup
}

// halveConfig divides by two the sizes that two ranks would share.
func halveConfig(b *testing.B, dir string) {
	path := filepath.Join(dir, "config.json")
	var config map[string]any
	if err := json.Unmarshal(must(os.ReadFile(path)), &config); err != nil {
		b.Fatal(err)
	}
	text := config["text_config"].(map[string]any)
	for _, size := range []string{"num_attention_heads", "num_key_value_heads", "num_global_key_value_heads", "intermediate_size", "vocab_size"} {
		text[size] = text[size].(float64) / 2
	}
	// The image's tokens lie past the halved vocabulary.
	delete(config, "vision_config")
	if err := os.WriteFile(path, must(json.Marshal(config)), 0o600); err != nil {
		b.Fatal(err)
	}
}

// timeLoads starts a rig, and runs a benchmark for each load.
func timeLoads(b *testing.B, setup messages.Setup, loads ...load) *rig {
	r := newRig(b, setup)
	r.workers[0].BusyPoll()
	mostPages := 0
	for _, l := range loads {
		_, pages := r.rowsOf(l)
		mostPages = max(mostPages, pages)
	}
	r.fillPool(min(mostPages, r.ready[0].DevicePages))
	for _, l := range loads {
		b.Run(l.String(), func(b *testing.B) { r.timeSteps(b, l) })
	}
	return r
}

func pageRun(first, count, step int) []messages.Page {
	pages := make([]messages.Page, count)
	for i := range pages {
		pages[i] = messages.Page(first + i*step)
	}
	return pages
}

// fillPool spreads the KV of one prompt over so many pages. That is far quicker than
// computing it all, and no kinder to the card than real KV.
func (r *rig) fillPool(pages int) {
	prompt := load{streams: 1, tokens: promptTokens}
	r.warm(prompt, 1)
	r.growHost()
	_, written := r.rowsOf(prompt)
	first := pageRun(0, min(written, copiedPages), 1)
	err := r.copyPages(messages.Host, first, first)
	for end := pages; end > len(first) && err == nil; end -= len(first) {
		err = r.copyPages(messages.Device, first, pageRun(end-len(first), len(first), 1))
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// rowsOf returns the rows that start a load. They use the first pages of the pool.
func (r *rig) rowsOf(l load) (rows []messages.Row, pages int) {
	sampling := messages.Sampling{Temperature: 1, TopK: 64, TopP: 0.95, RepetitionPenalty: 1}
	for slot := range l.streams {
		row := messages.Row{
			Request: uint64(slot + 1), Slot: slot, Position: l.context,
			Tokens: randomTokens(uint64(slot), l.tokens), Drafts: l.drafts, Sample: true,
			Start: &messages.Start{Sampling: sampling, PromptTokens: l.context, History: randomTokens(0, l.context)},
		}
		for group := range r.model.Layout.Groups() {
			first := r.model.Layout.FirstBlock(messages.Group(group), l.context)
			count := (messages.Blocks(l.context+l.tokens) - first) * r.model.Layout.PagesPerBlock[group]
			row.Tables[group] = messages.Table{FirstBlock: first, Pages: pageRun(pages, count, 1)}
			pages += count
		}
		rows = append(rows, row)
	}
	return rows, pages
}

// warm runs a load some times, and returns the rows that repeat it. It returns
// none if the card is too small.
func (r *rig) warm(l load, steps int) []messages.Row {
	rows, pages := r.rowsOf(l)
	if pages > r.ready[0].DevicePages {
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

// printProfiles times each kernel of the loads apart.
func (r *rig) printProfiles(b *testing.B, loads ...load) {
	if !testing.Verbose() {
		b.Skip("the profile needs -v")
	}
	b.ReportMetric(0, "ns/op")
	r.env = []string{profileVariable + "=1"}
	r.startWorkers()
	for _, l := range loads {
		fmt.Println("profile of", r.setup.KV, l)
		r.warm(l, 2)
	}
}
