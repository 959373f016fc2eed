//go:build cuda

package gpu_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"troupe/gpu/testmodel"
	"troupe/messages"
)

// BenchmarkHostTier31B times the pinning of 24 GiB and copies of 1.25 GiB, for a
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
	var scattered []messages.Page
	for _, page := range rand.Perm(r.ready[0].HostPages)[:copiedPages] {
		scattered = append(scattered, messages.Page(page))
	}
	r.timeCopy(b, messages.Host, scattered, "pinned")
	r.timeCopy(b, messages.Device, scattered, "pinned")

	timed("to_reap", r.keepers[0].kill)
	r.replaceKeepers()
	timed("to_pin_again", func() {
		r.keepers[0].send(&messages.Pin{})
		r.timeCopy(b, messages.Device, pageRun(r.ready[0].HostPages-copiedPages, copiedPages, 1), "before_pinning")
		r.growHost()
	})
	r.timeCopy(b, messages.Device, scattered, "pinned_again")
}

// timeCopy moves some host pages to or from scattered device pages.
func (r *rig) timeCopy(b *testing.B, to messages.Tier, host []messages.Page, when string) {
	var ends [messages.Tiers][]messages.Page
	ends[messages.Device] = pageRun(0, len(host), 3)
	ends[messages.Host] = host
	began := time.Now()
	if err := r.copyPages(to, ends[messages.Tiers-1-to], ends[to]); err != nil {
		b.Fatal(err)
	}
	gigabytes := float64(len(host)) * float64(r.model.Layout.PageBytes) / 1e9
	b.ReportMetric(gigabytes/time.Since(began).Seconds(), "GB/s_to_"+to.String()+"_"+when)
}
