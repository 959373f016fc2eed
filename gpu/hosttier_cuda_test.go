//go:build cuda

package gpu_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

// BenchmarkHostTier31B times the pinning of 24 GiB and copies of scattered pages, for a
// first keeper and for the one that replaces it. Run it with -benchtime 1x.
func BenchmarkHostTier31B(b *testing.B) {
	setup := setupFor(must(testmodel.Write(b.TempDir(), testmodel.Gemma31B, 1, miniDir)).Model, 1)
	setup.DummyWeights = true
	setup.KVBytes = 4 << 30
	setup.HostBytes = 24 << 30
	r := newRigWithoutWorkers(b, setup)
	b.ReportMetric(0, "ns/op")
	timed := func(what string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(time.Since(began).Seconds(), "s_"+what)
	}
	timed("to_pin_first", r.growHost)
	r.timeScatteredCopy(b, messages.Host, "pinned")
	r.timeScatteredCopy(b, messages.Device, "pinned")

	timed("to_reap", r.keepers[0].kill)
	r.replaceKeepers()
	r.timeScatteredCopy(b, messages.Host, "not_pinned")
	r.timeScatteredCopy(b, messages.Device, "not_pinned")
	timed("to_pin_again", func() {
		r.keepers[0].send(&messages.Pin{})
		for pinned := r.timeScatteredCopy(b, messages.Device, "while_pinning"); pinned < r.ready[0].HostPages; {
			ready, _ := await[*messages.HostReady](r.keepers[0])
			pinned = ready.Pages
		}
	})
	r.timeScatteredCopy(b, messages.Device, "pinned_again")
}

// timeScatteredCopy returns the pages of the last HostReady that came meanwhile, if any did.
func (r *rig) timeScatteredCopy(b *testing.B, to messages.Tier, when string) (pinned int) {
	var host []messages.Page
	for _, page := range rand.Perm(r.ready[0].HostPages)[:copiedPages] {
		host = append(host, messages.Page(page))
	}
	device := pageRun(0, copiedPages, 3)
	order := &messages.Copy{To: to, Source: device, Destination: host}
	if to == messages.Device {
		order = &messages.Copy{To: to, Source: host, Destination: device}
	}
	r.keepers[0].send(order)
	for {
		frame, _, err := r.keepers[0].Receive()
		if ready, ok := frame.(*messages.HostReady); ok {
			pinned = ready.Pages
			continue
		}
		done, ok := frame.(*messages.CopyDone)
		if !ok || done.Error != "" {
			b.Fatalf("a copy gave %+v (%v)", frame, err)
		}
		b.ReportMetric(copiedPages*float64(r.model.Layout.PageBytes)/done.Elapsed.Seconds()/1e9, "GB/s_to_"+to.String()+"_"+when)
		return pinned
	}
}
