package gpu_test

import (
	"slices"
	"testing"

	"troupe/messages"
)

// replaceKeepers kills every child, and starts keepers that are paused.
func (r *rig) replaceKeepers() {
	r.t.Helper()
	for _, child := range slices.Concat(r.workers, r.keepers) {
		child.kill()
	}
	for _, file := range r.memory {
		_ = file.Close()
	}
	r.memory = nil
	for rank, first := range r.ready {
		r.keepers[rank] = spawn(r.t, r.env...)
		r.keepers[rank].send(&messages.StartKeeper{Setup: r.setup, Rank: rank, Predecessor: &first}, r.hosts[rank])
	}
	for rank, keeper := range r.keepers {
		ready, files := await[*messages.KeeperReady](keeper)
		r.ready[rank] = *ready
		r.memory = append(r.memory, files...)
	}
}

func TestHostPagesOutliveTheirKeeper(t *testing.T) {
	const prefixTokens = 160
	setup := setupFor(miniDir, 2)
	setup.HostBytes = 16 << 20
	r := newRig(t, setup)
	r.growHost()
	prompt := randomTokens(3, prefixTokens+20)
	want, prefix := newRequest(prompt, greedy, 4), newRequest(prompt[:prefixTokens], greedy, 1)
	r.generate(256, want)
	r.generate(256, prefix)
	device := slices.Concat(prefix.pages[:]...)
	var host []messages.Page
	for i := range device {
		host = append(host, messages.Page(r.ready[0].HostPages-1-i))
	}
	move := func(to messages.Tier, source, destination []messages.Page) {
		t.Helper()
		if err := r.copyPages(to, source, destination); err != nil {
			t.Fatal(err)
		}
	}
	resume := func() {
		t.Helper()
		move(messages.Device, host, device)
		r.startWorkers()
		got := newRequest(prompt, greedy, want.maxTokens)
		got.computed = prefixTokens
		got.pages = prefix.pages
		r.generate(256, got)
		sameAnswer(t, got, want)
	}
	move(messages.Host, device, host)

	// The second keeper stays paused. It loads the pages, and stores them in another order.
	r.replaceKeepers()
	resume()
	slices.Reverse(host)
	move(messages.Host, device, host)

	// The third pins them before it loads them.
	r.replaceKeepers()
	r.growHost()
	resume()
}

func TestCopiesStayWithinTheHostTier(t *testing.T) {
	setup := setupFor(miniDir, 2)
	setup.HostBytes = 8 << 20
	r := newRigWithoutWorkers(t, setup)
	pages := r.ready[0].HostPages
	if want := int(setup.HostBytes / 2 / r.model.Layout.PageBytes); pages != want {
		t.Errorf("each rank has %d host pages, not %d", pages, want)
	}
	store := func(page int) error {
		return r.copyPages(messages.Host, []messages.Page{0}, []messages.Page{messages.Page(page)})
	}
	if last, beyond := store(pages-1), store(pages); last != nil || beyond == nil {
		t.Errorf("the last page gave %v, and the one past it %v", last, beyond)
	}
}

func TestALaterKeeperRefusesOtherHostMemory(t *testing.T) {
	setup := setupFor(miniDir, 1)
	setup.HostBytes = 8 << 20
	r := newRigWithoutWorkers(t, setup)
	for cause, bytes := range map[string]int64{"is not the one that the first keeper had": 0, "would use 8388608": 4 << 20} {
		memory := newMemory("other")
		if err := memory.Truncate(bytes); err != nil {
			t.Fatal(err)
		}
		keeper := spawn(t)
		keeper.send(&messages.StartKeeper{Setup: setup, Predecessor: &r.ready[0]}, memory)
		_ = memory.Close()
		expectFailure(t, keeper, cause, messages.DamageNone)
	}
}
