package metrics

import (
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

// Totals has an engine's counters and gauges at one moment.
type Totals struct {
	// Violations counts the broken invariants. It and the other exported fields come from
	// outside the records, and the caller fills them.
	Violations int
	// KVBatches counts the batches of KV events.
	KVBatches int64
	// DroppedKVEvents counts the KV events that were lost.
	DroppedKVEvents int64
	// DroppedRecords counts the records that were lost.
	DroppedRecords int64
	// Out is set if requests go to other engines, whatever this one's state.
	Out bool

	// engine is the data-parallel rank.
	engine int
	// epoch is the latest that has begun.
	epoch uint64
	// serving is set while the supervisor is in that state.
	serving bool
	// down is set from when it gives up until its next epoch.
	down bool
	// began describes the present epoch's tiers.
	began tracing.Began
	// gpus has the latest reading of each card, by its UUID.
	gpus map[string]cardReading

	// requests counts the live ones by state.
	requests map[tracing.State]int
	// endings counts the ended requests by reason.
	endings map[messages.Reason]int
	// restarts counts the incidents by scope.
	restarts map[tracing.Scope]int
	// preemptions counts the times that a request gave up its blocks.
	preemptions int
	// routed counts the requests that came, by the rule that chose this engine.
	routed map[tracing.RouteReason]int
	// movedOut counts the requests that left for another engine.
	movedOut int
	// movedIn counts those that came from one.
	movedIn int
	// stalls sums the stalls by cause.
	stalls map[journal.Cause]stallCount

	// prompt says where the KV of prompts came from.
	prompt tokenSources
	// resumed is the same for admissions after a preemption or a restart.
	resumed tokenSources
	// outputTokens counts the tokens that were delivered.
	outputTokens int
	// firstTokens sums the times to a first token.
	firstTokens durations
	// tokenGaps sums the times between later ones.
	tokenGaps durations

	// prefix counts the tokens looked up in the device tier.
	prefix lookups
	// external counts those looked up in the host tier.
	external lookups
	// images counts the images looked up among the encoded ones.
	images lookups
	// recentPrefix is [Totals.prefix] for the latest requests.
	recentPrefix lookups
	// recentExternal is [Totals.external] for them.
	recentExternal lookups
	// recentImages is [Totals.images] for them.
	recentImages lookups

	// draftRounds counts the rows that verified drafts.
	draftRounds int
	// draftTokens counts those drafts.
	draftTokens int
	// acceptedTokens counts the ones that were kept.
	acceptedTokens int
	// acceptedAt counts them by their position in the round.
	acceptedAt []int

	// blocks counts the present epoch's blocks.
	blocks [messages.Tiers][messages.MaxGroups]blockCount
	// evicted counts the cached blocks that were given up for room.
	evicted [messages.Tiers][messages.MaxGroups]int
	// kept counts the blocks that a new epoch took over.
	kept [messages.Tiers][messages.MaxGroups]int
	// lost counts those that it gave up.
	lost [messages.Tiers][messages.MaxGroups]int
	// copies is indexed by destination.
	copies [messages.Tiers]copyCount
}

// cardReading is a card's health at one moment.
type cardReading struct {
	messages.GPUHealth
	// at is when it was read.
	at time.Time
}

type tokenSources struct {
	// computed counts the tokens that no cache had.
	computed int
	// device counts those found on the device.
	device int
	// host counts those loaded from the host tier.
	host int
}

func (s *tokenSources) add(tokens, device, host int) {
	s.computed += tokens - device - host
	s.device += device
	s.host += host
}

type durations struct {
	// count is how many times were measured.
	count int
	// sum is their total.
	sum time.Duration
}

func (d *durations) add(one time.Duration) {
	d.count++
	d.sum += one
}

// addGrowth adds what was measured between two readings.
func (d *durations) addGrowth(before, now durations) {
	d.count += now.count - before.count
	d.sum += now.sum - before.sum
}

func (d *durations) meanSeconds() float64 { return d.sum.Seconds() / float64(max(d.count, 1)) }

type blockCount struct {
	// held counts the blocks with a hold.
	held int
	// cached counts those without.
	cached int
}

type copyCount struct {
	// committed counts the copies that succeeded.
	committed int
	// failed counts the others.
	failed int
	// bytes is the size of the successful ones.
	bytes int64
	// elapsed is the time that they took.
	elapsed time.Duration
}

type stallCount struct {
	// stalls counts them.
	stalls int
	// length is their sum.
	length time.Duration
}

// begin starts the counts of an epoch's blocks.
func (t *Totals) begin(epoch uint64, began *tracing.Began) {
	t.epoch = epoch
	t.down = false
	t.began = *began
	t.blocks = [messages.Tiers][messages.MaxGroups]blockCount{}
	for tier, groups := range began.LostBlocks {
		for group, blocks := range groups {
			t.lost[tier][group] += blocks
		}
	}
}

// giveUp stops counting blocks, whose memory has gone with the keepers.
func (t *Totals) giveUp() {
	t.down = true
	t.blocks = [messages.Tiers][messages.MaxGroups]blockCount{}
}

// countBlocks goes by states alone: a block has a hold in every state but Free
// and Cached. An adopted block comes from Free, as a new one does.
func (t *Totals) countBlocks(record *tracing.Record, detail *tracing.Blocks) {
	count := &t.blocks[detail.Tier][detail.Group]
	count.add(record.From, -len(detail.Blocks))
	count.add(record.To, len(detail.Blocks))
	switch detail.Action {
	case tracing.Evict:
		t.evicted[detail.Tier][detail.Group] += len(detail.Blocks)
	case tracing.Adopt:
		t.kept[detail.Tier][detail.Group] += len(detail.Blocks)
	case tracing.Lose:
		t.lost[detail.Tier][detail.Group] += len(detail.Blocks)
	}
}

func (c *blockCount) add(state tracing.State, blocks int) {
	switch state {
	case tracing.Free:
	case tracing.Cached:
		c.cached += blocks
	default:
		c.held += blocks
	}
}

// usage is the share of the device's pages that cannot be evicted.
func (t *Totals) usage() float64 {
	pages := 0
	for group, count := range t.blocks[messages.Device] {
		pages += count.held * t.began.Layout.PagesPerBlock[group]
	}
	return ratio(pages, t.began.Pages[messages.Device])
}

func (t *Totals) running() int {
	return t.requests[tracing.Prefilling] + t.requests[tracing.Decoding] + t.requests[tracing.Paused]
}

// queued counts the requests that wait for room, and deferred those that wait
// for a load or a recovery.
func (t *Totals) queued() int { return t.requests[tracing.Waiting] + t.requests[tracing.Preempted] }

func (t *Totals) deferred() int {
	return t.requests[tracing.Restoring] + t.requests[tracing.Recovering]
}

func ratio(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

type lookups struct {
	// queries counts what was looked up.
	queries int
	// hits counts what was found.
	hits int
}

func (l lookups) rate() float64 { return ratio(l.hits, l.queries) }

// recentRate sums the lookups of the last thousand requests, as vLLM's log does.
type recentRate struct {
	// window is a ring with an entry for each request.
	window [1000]lookups
	// next is the index of its oldest entry.
	next int
	// sum is the total of its entries.
	sum lookups
}

// add counts one request's lookups, here and in total.
func (r *recentRate) add(total *lookups, one lookups) {
	total.queries += one.queries
	total.hits += one.hits
	oldest := &r.window[r.next]
	r.sum.queries += one.queries - oldest.queries
	r.sum.hits += one.hits - oldest.hits
	*oldest = one
	r.next = (r.next + 1) % len(r.window)
}
