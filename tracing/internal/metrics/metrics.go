// Package metrics keeps vLLM's metrics and troupe's own, and words the periodic
// log lines.
//
// Counters and gauges are plain numbers that change with each record. The
// caller's lock guards them. Histograms are Prometheus's own, and safe without it.
// Each engine has its [Metrics], and the [Server] has what belongs to none.
package metrics

import (
	"maps"
	"slices"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/journal"
)

// Config describes one engine of the server.
type Config struct {
	// Engine is its data-parallel rank.
	Engine int
	// ModelName labels vLLM's metrics.
	ModelName string
	// Version is troupe's.
	Version string
	// Setup is what the children are told.
	Setup messages.Setup
	// PrefixCaching is set if requests may reuse blocks.
	PrefixCaching bool
}

// Metrics follows the records of one engine.
type Metrics struct {
	// config never changes.
	config Config
	// totals has the counters and gauges.
	totals Totals
	// histograms has those of the engine.
	histograms histograms

	// prefix has the latest lookups in the device tier.
	prefix recentRate
	// external has those in the host tier.
	external recentRate
	// images has those among the encoded images.
	images recentRate
	// replies has the replies of several choices of which some have yet to end. All engines
	// share it, since choices may move.
	replies map[replyID]reply
}

type replyID struct {
	// id is the reply's id, which a client may use twice.
	id string
	// traceID tells two such replies apart.
	traceID [16]byte
	// choices is the number for each prompt. It tells them apart if the trace is shared too.
	choices int
}

type reply struct {
	// arrived counts the choices that have arrived.
	arrived int
	// ended counts those that have ended.
	ended int
	// longestTokens is the longest output of those.
	longestTokens int
}

// NewEngine returns Metrics that are all zero.
func (s *Server) NewEngine(config Config) *Metrics {
	return &Metrics{
		config: config, histograms: newHistograms(config), replies: s.replies,
		totals: Totals{
			engine: config.Engine, requests: map[tracing.State]int{}, endings: map[messages.Reason]int{}, restarts: map[tracing.Scope]int{},
			gpus: map[string]cardReading{}, acceptedAt: make([]int, config.Setup.DraftTokens),
			stalls: map[journal.Cause]stallCount{}, routed: map[tracing.RouteReason]int{},
		},
	}
}

// Totals returns a copy of the counters and gauges.
func (m *Metrics) Totals() Totals {
	t := m.totals
	t.requests = maps.Clone(t.requests)
	t.endings = maps.Clone(t.endings)
	t.restarts = maps.Clone(t.restarts)
	t.stalls = maps.Clone(t.stalls)
	t.routed = maps.Clone(t.routed)
	t.gpus = maps.Clone(t.gpus)
	t.acceptedAt = slices.Clone(t.acceptedAt)
	t.recentPrefix = m.prefix.sum
	t.recentExternal = m.external.sum
	t.recentImages = m.images.sum
	return t
}

// Layout returns the layout of the present epoch's pages.
func (m *Metrics) Layout() messages.Layout { return m.totals.began.Layout }

// ObserveRequest takes a request's record, and the request as it leaves it.
func (m *Metrics) ObserveRequest(record *tracing.Record, request *journal.Request) {
	if request.Previous != request.State {
		m.move(request.Previous, request.State)
	}
	if stall := request.NewStall; stall != nil {
		sum := m.totals.stalls[stall.Cause]
		m.totals.stalls[stall.Cause] = stallCount{stalls: sum.stalls + 1, length: sum.length + stall.Length}
	}
	switch detail := record.Detail.(type) {
	case *tracing.Advanced:
		m.advance(request, detail)
	case *tracing.Arrived:
		m.arrive(request)
	case *tracing.Departed:
		m.totals.movedOut++
	case *tracing.Joined:
		m.totals.movedIn++
	case *tracing.Routed:
		m.totals.routed[detail.Reason]++
	case *tracing.Admitted:
		m.admit(detail)
	case *tracing.Ended:
		m.totals.endings[detail.Reason]++
		m.histograms.observeEnding(request)
		m.endChoice(request)
	case *tracing.Incident:
		m.totals.restarts[detail.Scope]++
	}
}

// ForgetRequests stops counting the live requests, as the journal has.
func (m *Metrics) ForgetRequests() {
	clear(m.totals.requests)
	clear(m.replies)
}

func (m *Metrics) move(from, to tracing.State) {
	m.totals.requests[from]--
	m.totals.requests[to]++
	if to == tracing.Preempted {
		m.totals.preemptions++
	}
}

func (m *Metrics) admit(hit *tracing.Admitted) {
	if !hit.First {
		// vLLM's hit rates leave out requests that come back.
		m.totals.resumed.add(hit.Tokens, hit.DeviceTokens, hit.HostTokens)
		return
	}
	if m.config.PrefixCaching {
		m.prefix.add(&m.totals.prefix, lookups{hit.Tokens, hit.DeviceTokens})
	}
	if m.config.Setup.HostBytes > 0 {
		m.external.add(&m.totals.external, lookups{hit.Tokens - hit.DeviceTokens, hit.HostTokens})
	}
}

func (m *Metrics) advance(request *journal.Request, step *tracing.Advanced) {
	t := &m.totals
	if step.Images > 0 {
		m.images.add(&t.images, lookups{step.Images, step.ImageHits})
	}
	if step.Drafts > 0 {
		t.draftRounds++
		t.draftTokens += step.Drafts
		t.acceptedTokens += step.Accepted
		for position := range min(step.Accepted, len(t.acceptedAt)) {
			t.acceptedAt[position]++
		}
	}
	t.outputTokens += step.Delivered
	switch step.Delivered {
	case 0:
	case request.OutputTokens: // These are its first.
		t.prompt.add(request.Arrival.PromptTokens, request.Hit.DeviceTokens, request.Hit.HostTokens)
		latency := request.Latency().FirstToken
		t.firstTokens.add(latency)
		m.histograms.firstToken.Observe(latency.Seconds())
	default:
		t.tokenGaps.add(request.TokenGap)
		m.histograms.tokenGap.Observe(request.TokenGap.Seconds())
	}
}

func replyOf(request *journal.Request) replyID {
	return replyID{request.Arrival.RequestID, request.Arrival.Trace.TraceID, request.Arrival.Choices}
}

func (m *Metrics) arrive(request *journal.Request) {
	if request.Arrival.Choices > 1 {
		r := m.replies[replyOf(request)]
		r.arrived++
		m.replies[replyOf(request)] = r
	}
}

// endChoice measures a reply when its last choice ends. Some may end before their prompt's
// other choices arrive. With one choice each, the prompts of a list are measured apart.
func (m *Metrics) endChoice(request *journal.Request) {
	id := replyOf(request)
	r := m.replies[id]
	r.longestTokens = max(r.longestTokens, request.OutputTokens)
	r.ended++
	choices := max(request.Arrival.Choices, 1)
	if r.ended < r.arrived || r.ended%choices != 0 {
		m.replies[id] = r
		return
	}
	delete(m.replies, id)
	m.histograms.choices.Observe(float64(choices))
	m.histograms.longestTokens.Observe(float64(r.longestTokens))
}

// ObserveEngine takes a record of any other actor.
func (m *Metrics) ObserveEngine(record *tracing.Record) {
	t := &m.totals
	switch detail := record.Detail.(type) {
	case *tracing.Blocks:
		if record.Epoch >= t.epoch && !t.down {
			t.countBlocks(record, detail)
		}
	case *tracing.Stepped:
		// A canary has no tokens of any request.
		if !detail.Lost && detail.Tokens > 0 {
			m.histograms.stepTokens.Observe(float64(detail.Tokens))
			m.histograms.stepTime.Observe(detail.Elapsed.Seconds())
		}
	case *tracing.Copied:
		m.copied(detail)
	case *tracing.Began:
		t.begin(record.Epoch, detail)
	case *tracing.Incident:
		t.restarts[detail.Scope]++
	case *tracing.Measured:
		t.gpus[detail.GPU.UUID] = cardReading{detail.GPU, record.Time}
	}
	if record.Actor == tracing.Supervisor {
		t.serving = record.To == tracing.Serving
		if record.To == tracing.Failed {
			t.giveUp()
		}
	}
}

func (m *Metrics) copied(detail *tracing.Copied) {
	copies := &m.totals.copies[detail.To]
	if !detail.OK {
		copies.failed++
		return
	}
	copies.committed++
	copies.bytes += detail.Bytes
	copies.elapsed += detail.Elapsed
	m.histograms.copyBytes[detail.To].Observe(float64(detail.Bytes))
}

// ObserveRecovery takes the time that an incident took. It needs no lock.
func (m *Metrics) ObserveRecovery(scope string, took time.Duration) {
	m.histograms.recovery.WithLabelValues(scope).Observe(took.Seconds())
}
