package sim

import (
	"fmt"
	"maps"
	"slices"

	"troupe/messages"
	"troupe/tracing"
)

// audit follows what each cache leaves to the next. An adopted block must have the
// right tags in every rank's memory, and no block may be lost without a cause. It
// uses neither the checker nor the catalog.
type audit struct {
	// tagsByName has what belongs in each block that a request has committed.
	tagsByName map[messages.Hash]*[messages.BlockTokens]tag
	// published has the tier of each findable block.
	published map[tracing.BlockID]messages.Tier
	// accused has the blocks that a violation has named.
	accused map[tracing.BlockID]bool
	// distrust has the number of each note of spoiled KV that no cache has acted on.
	distrust map[tracing.Distrust]uint64
	// engineFaults counts the restarts of the engine since a token was delivered, and
	// failedCacheStarts the caches in a row that never served.
	engineFaults, failedCacheStarts int
	// faultsWentOn is set once either has come near to where the cache is emptied.
	faultsWentOn bool
}

func newAudit() audit {
	return audit{
		tagsByName: map[messages.Hash]*[messages.BlockTokens]tag{}, published: map[tracing.BlockID]messages.Tier{},
		accused: map[tracing.BlockID]bool{}, distrust: map[tracing.Distrust]uint64{},
	}
}

func (e *engine) auditRecord(record *tracing.Record) {
	a := &e.audit
	switch detail := record.Detail.(type) {
	case *tracing.Blocks:
		e.auditBlocks(detail)
	case *tracing.Began:
		if !detail.Adopts {
			for _, id := range slices.Sorted(maps.Keys(a.published)) {
				e.auditLoss(id)
			}
		}
	case *tracing.Distrusted:
		a.distrust[detail.Distrust] = detail.Number
		e.auditDistrust(detail.Scope)
	case *tracing.Forgot:
		if detail.Number >= a.distrust[detail.Distrust] {
			delete(a.distrust, detail.Distrust)
		}
	case *tracing.Returned:
		if record.Actor == tracing.Worker && record.ID == 0 {
			e.ranks[0].exposeNaN(detail.ID)
		}
	}
	a.countFaults(record)
}

// accuse notes the blocks that a violation names.
func (a *audit) accuse(violation *tracing.Violation) {
	for _, id := range violation.Blocks {
		a.accused[id] = true
	}
}

func (a *audit) countFaults(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Delivered:
		a.engineFaults = 0
	case *tracing.Incident:
		if detail.Scope == tracing.ScopeEngine {
			a.engineFaults++
		}
	}
	if record.Actor == tracing.Cache && record.To == tracing.Halted {
		a.failedCacheStarts++
	}
	if record.Actor == tracing.Scheduler && record.From == tracing.New {
		// The halt of the cache that it uses is still to come, and is no failure.
		a.failedCacheStarts = -1
	}
	a.faultsWentOn = a.faultsWentOn || a.engineFaults >= 4 || a.failedCacheStarts >= 2
}

func (e *engine) auditBlocks(detail *tracing.Blocks) {
	a := &e.audit
	for i := range detail.Blocks {
		b := &detail.Blocks[i]
		switch detail.Action {
		case tracing.Commit:
			if detail.Owner.Actor == tracing.Request && a.tagsByName[b.Content.Hash] == nil {
				a.tagsByName[b.Content.Hash] = a.tagsOf(e.sent[detail.Owner.ID-1], b)
			}
		case tracing.Publish:
			a.published[b.ID] = detail.Tier
		case tracing.Withdraw:
			delete(a.published, b.ID)
		case tracing.Adopt:
			e.report.Counts[AdoptedBlocks]++
			e.auditTags(detail.Group, detail.Tier, b)
		case tracing.Lose:
			e.auditLoss(b.ID)
		}
	}
}

// tagsOf works out the tags of a block that r has computed.
func (a *audit) tagsOf(r *messages.Request, b *tracing.Block) *[messages.BlockTokens]tag {
	var tags [messages.BlockTokens]tag
	var last tag
	if parent := a.tagsByName[b.Content.Parent]; b.Index > 0 && parent != nil {
		last = parent[messages.BlockTokens-1]
	}
	for i, token := range b.Content.Tokens {
		last = tagAt(r, b.Index*messages.BlockTokens+i, last, token)
		tags[i] = last
	}
	return &tags
}

// auditTags compares an adopted block with what its name promises. Damage of which
// the engine cannot know yet is let pass: a step must still never read it.
func (e *engine) auditTags(g messages.Group, tier messages.Tier, b *tracing.Block) {
	want := e.audit.tagsByName[b.Content.Hash]
	for _, r := range e.ranks {
		if tier == messages.Device && r.faultedAtStart {
			continue
		}
		for i, id := range b.Pages {
			p := r.memory[tier][id]
			if want != nil && p.slots[0] == notANumber {
				p.slots[0] = want[0]
			}
			if want == nil || p.part != partOf(g, i) || p.slots != *want {
				e.fail(fmt.Sprintf("wrong block kept: on rank %d, %s %s block %d was adopted with other content", r.number, tier, g, b.ID), nil)
			}
		}
	}
}

// auditLoss requires a cause for a published block that a new cache lacks.
func (e *engine) auditLoss(id tracing.BlockID) {
	a := &e.audit
	tier, found := a.published[id]
	delete(a.published, id)
	caused := !found || a.accused[id]
	for distrust := range a.distrust {
		caused = caused || distrust.Scope != tracing.DistrustDevice || tier == messages.Device
	}
	if !caused {
		e.fail(fmt.Sprintf("lost cache: %s block %d was not kept, though nothing had damaged it", tier, id), nil)
	}
}

// auditDistrust allows none in a run whose faults damage no KV, unless they go on.
func (e *engine) auditDistrust(scope tracing.DistrustScope) {
	if e.setting.SparesKV && !e.mayGiveUp() && (scope != tracing.DistrustAll || !e.audit.faultsWentOn) {
		e.fail(fmt.Sprintf("lost cache: KV was distrusted (%s), though no fault had damaged any", scope), nil)
	}
}
