package blockgroup

import (
	"strings"
	"testing"

	"troupe/actors/internal/chain"
	"troupe/actors/internal/machine"
	"troupe/messages"
	"troupe/tracing"
)

// contents names the six blocks of one prompt.
var contents = chain.Extend(nil, chain.Tokens{Prompt: make([]int32, 6*messages.BlockTokens)}, nil, chain.Root{})

type unchecked struct{}

func (unchecked) Commit([]tracing.Record) *tracing.Violation { return nil }

// rig is a group with twelve pages in each tier. A window is two blocks.
type rig struct {
	*Group
	t *testing.T
}

// start returns a group, and the table of a request that has computed the prompt.
func start(t *testing.T, kind messages.Group) (rig, *Table) {
	shared := &Shared{Out: machine.NewOut(unchecked{})}
	for tier := range shared.Free {
		for page := range messages.Page(12) {
			shared.Free[tier] = append(shared.Free[tier], page)
		}
	}
	layout := messages.Layout{PagesPerBlock: [messages.MaxGroups]int{1, 1}, WindowTokens: 2 * messages.BlockTokens}
	g := rig{New(Config{Kind: kind, Policy: Policies(layout)[kind], PagesPerBlock: 1, Offload: true}, shared), t}
	first := g.compute(1, 6)
	g.expect("HHHHHH ......")
	return g, first
}

func (g rig) compute(request uint64, blocks int) *Table {
	table := g.NewTable(request)
	table.Extend(blocks, tracing.Filling)
	table.Commit(0, contents[:blocks], Points{PromptEnd: 6})
	return table
}

func (g rig) lookUp(request uint64, images ...messages.Image) *Table {
	table := g.NewTable(request)
	table.LookUp(contents, images)
	return table
}

// expect takes a picture of the prompt's findable blocks on the device and on the
// host: H is held, c cached, and a dot absent.
func (g rig) expect(want string) {
	g.t.Helper()
	var tiers [messages.Tiers]string
	for i, tier := range g.tiers {
		for _, content := range contents {
			switch b := tier.find(content); {
			case b == nil:
				tiers[i] += "."
			case b.idle:
				tiers[i] += "c"
			default:
				tiers[i] += "H"
			}
		}
	}
	if got := strings.Join(tiers[:], " "); got != want {
		g.t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

func TestALookupIsAHoldAndAPrefixGoesFromItsEnd(t *testing.T) {
	g, first := start(t, messages.Full)
	first.Release()
	g.Evict(messages.Device, 1)
	g.expect("ccccc. ......")
	second := g.lookUp(2)
	g.Evict(messages.Device, 6)
	g.expect("HHHHH. ......")
	second.Trim(3)
	g.expect("HHHcc. ......")
	g.Evict(messages.Device, 6)
	g.expect("HHH... ......")
}

func TestResumeHoldsTheFurthestWholeWindowOutsideImages(t *testing.T) {
	g, first := start(t, messages.Window)
	first.Release()
	g.Forget(messages.Device, contents[4:5])
	second := g.lookUp(2)
	g.expect("ccHH.c ......")
	second.Release()
	g.lookUp(3, messages.Image{Start: 3*messages.BlockTokens + 1, Tokens: messages.BlockTokens})
	g.expect("cHHc.c ......")
}

func TestDemotedBlocksGoFirstAndAreNotStored(t *testing.T) {
	g, first := start(t, messages.Window)
	first.Release()
	g.Keep(contents[:1], Branch)
	g.Supersede(contents, 3, 0, Points{})
	store := g.Store(1, g.Unstored())
	g.expect("HccHHH ......")
	store.Arrive()
	store.Publish()
	g.expect("cccccc c..ccc")
	g.Evict(messages.Device, 2)
	g.expect("c..ccc c..ccc")
}

// stored returns a group that has the whole prompt in both tiers.
func stored(t *testing.T) rig {
	g, first := start(t, messages.Full)
	store := g.Store(1, 6)
	first.Release()
	g.expect("HHHHHH ......")
	store.Arrive()
	store.Publish()
	g.expect("cccccc cccccc")
	return g
}

// loading returns a request that is loading the prompt's last two blocks.
func loading(t *testing.T) (rig, *Table, *Copy) {
	g := stored(t)
	g.Evict(messages.Device, 2)
	second := g.lookUp(2)
	load := second.Load(2)
	g.expect("HHHH.. ccccHH")
	return g, second, load
}

func TestLoadKeepsBothEndsAfterItsRequestHasGone(t *testing.T) {
	g, second, load := loading(t)
	second.Release()
	g.expect("cccc.. ccccHH")
	before := len(g.shared.Free[messages.Device])
	load.Abandon()
	g.expect("cccc.. cccccc")
	if freed := len(g.shared.Free[messages.Device]) - before; freed != 2 || g.Holds() != 0 {
		t.Errorf("the load's end freed %d pages and left %d holds", freed, g.Holds())
	}
}

func TestBrokenLoadIsNotFoundAgain(t *testing.T) {
	g, _, load := loading(t)
	load.ForgetSources()
	load.Abandon()
	g.expect("HHHH.. cccc..")
}

func TestCopyOfAForgottenBlockIsNeverFindable(t *testing.T) {
	g, first := start(t, messages.Full)
	store := g.Store(1, 6)
	g.ForgetAll(messages.Device)
	store.Arrive()
	store.Publish()
	first.Release()
	g.expect("...... ......")
}

func TestPrivateTwinStandsInForAnEvictedBlock(t *testing.T) {
	g, first := start(t, messages.Full)
	first.Release()
	second := g.compute(2, 2)
	g.expect("cccccc ......")
	g.Evict(messages.Device, 6)
	g.expect("HH.... ......")
	second.Release()
	g.expect("cc.... ......")
}

// An admission that fails must leave nothing for a store to hold: with a small
// host tier, store and lookup could otherwise take turns for ever.
func TestLookupQueuesNoStore(t *testing.T) {
	g := stored(t)
	g.Evict(messages.Host, 2)
	g.lookUp(2)
	g.expect("HHHHHH cccc..")
	if g.Unstored() != 0 {
		t.Errorf("a lookup queued %d stores", g.Unstored())
	}
}

func TestStoreThatWaitsForAStepIsNotFoundOrRepeated(t *testing.T) {
	g, _ := start(t, messages.Full)
	store := g.Store(1, 6)
	store.Arrive()
	g.Keep(contents, Branch)
	g.expect("HHHHHH ......")
	if g.Unstored() != 0 {
		t.Errorf("%d blocks were queued again", g.Unstored())
	}
	g.Forget(messages.Host, contents[:1])
	store.Publish()
	g.expect("HHHHHH .ccccc")
}

func TestStoreThatOverlappedALostStepIsMadeAgain(t *testing.T) {
	g, _ := start(t, messages.Full)
	store := g.Store(1, 6)
	store.Arrive()
	store.Retry()
	g.expect("HHHHHH ......")
	if g.Unstored() != 6 {
		t.Errorf("%d blocks were queued again", g.Unstored())
	}
}

func TestStoreQueueStaysShortWhileTheHostTakesNothing(t *testing.T) {
	g, table := start(t, messages.Full)
	for request := range uint64(100) {
		table.Release()
		g.Evict(messages.Device, 6)
		table = g.compute(request+2, 6)
	}
	if queued := len(g.unstored); queued > 3*g.Unstored() {
		t.Errorf("%d blocks are queued, of which %d still exist", queued, g.Unstored())
	}
	store := g.Store(1, g.Unstored())
	store.Arrive()
	store.Publish()
	g.expect("HHHHHH cccccc")
}
