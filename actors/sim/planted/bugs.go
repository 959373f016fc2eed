package planted

import (
	"fmt"
	"slices"
)

// breaks returns how the checker's report of an invariant begins.
func breaks(invariant int) string { return fmt.Sprintf("invariant %d ", invariant) }

const foreignHit = "invariant 6 (a hit is valid in every group) is broken: foreign content"

var hashWithoutImages = edit{"chain/chain.go", "		data = binary.LittleEndian.AppendUint64(", "if PLANTED { continue }\n		data = binary.LittleEndian.AppendUint64("}

var tokenLeftBehind = edit{
	"request/move.go", "	taken.accusation = \"\"\n",
	"if PLANTED && len(taken.output) > 0 { taken.output = slices.Clip(taken.output[:len(taken.output)-1]) }\n	taken.accusation = \"\"\n",
}

var storesAreTrusted = edit{"cache/transfer.go", "isStore && len(c.steps) > 0", "isStore && len(c.steps) > 0 && !PLANTED"}

// Bugs has every planted bug.
var Bugs = slices.Concat(engineBugs, keptBugs)

// engineBugs are those of an engine that runs.
var engineBugs = []Bug{
	{"a lookup holds only when its group allocates", breaks(6), []edit{
		{"blockgroup/table.go", "	first int\n", "first int\nlate []*block\n"},
		{"blockgroup/lookup.go", "	t.group.hold(b, t.owner)", `
			if PLANTED && t.group.Kind == messages.Full { t.late = append(t.late, b) } else { t.group.hold(b, t.owner) }`},
		{"blockgroup/table.go", "func (t *Table) Trim(end int) {", `
			func (t *Table) HoldLate() {
				for _, b := range t.late {
					if b.state == tracing.Free { b.state = tracing.Held }
					t.group.hold(b, t.owner)
				}
				t.late = nil
			}
			func (t *Table) Trim(end int) {
				if end < t.End() { t.HoldLate() }`},
		{"blockgroup/transfer.go", "	g := t.group\n", "t.HoldLate()\ng := t.group\n"},
		{"cache/admit.go", "	c.markPoints(s, longest)", "s.tables[0].HoldLate()\nc.markPoints(s, longest)"},
		{"cache/adopt.go", "	c.parked[running.Request] =", "s.tables[0].HoldLate()\nc.parked[running.Request] ="},
	}},
	{"a move delivers a token twice", breaks(10), []edit{tokenLeftBehind}},
	{"a move delivers a token twice, with the checker blind to it", "wrong output", []edit{
		{"request/machine.go", "= config.Handover.progress\n", "= config.Handover.progress\nif n := len(m.state.output) - 1; PLANTED && n >= 0 { m.state.output = m.state.output[:n:n] }\n"},
		{"../../tracing/check/streams.go", "!= s.joinedAt {", "!= s.joinedAt && !PLANTED {"},
	}},
	{"a freed page is lost", breaks(1), []edit{
		{"blockgroup/block.go", "	g.move(b, action, tracing.Owner{}, tracing.Free)", `
			if PLANTED && action == tracing.Discard { g.shared.Free[b.tier] = g.shared.Free[b.tier][1:] }
			g.move(b, action, tracing.Owner{}, tracing.Free)`},
	}},
	{"a cancelled request frees its blocks under a step", breaks(2), []edit{
		{"cache/sequence.go", "	if s.step == nil {", "if s.step == nil || PLANTED {"},
	}},
	{"a page is freed under the second step", breaks(2), []edit{
		{"cache/step.go", "		if s.step == ended {", "if s.step == ended || PLANTED {"},
	}},
	{"an epoch begins under the last one's step", breaks(2), []edit{
		{"supervisor/restart.go", "	return quiet\n", "return quiet || PLANTED\n"},
	}},
	{"a request leaves without releasing", breaks(3), []edit{
		{"cache/sequence.go", "		s.release()\n", "if !PLANTED || reason != Finished { s.release() }\n"},
	}},
	{"a failed copy is committed", breaks(4), []edit{
		{"cache/transfer.go", "if outcome != mail.Committed {", "if outcome != mail.Committed && !PLANTED {"},
	}},
	{"the window slides one position early", breaks(5), []edit{
		{"cache/sequence.go", "		table.Slide(", "if PLANTED { resumeAt = positions + 1 }\ntable.Slide("},
	}},
	{"a hit ends inside an image", breaks(6), []edit{
		{"blockgroup/policy.go", "if !inside {", "if !inside || PLANTED {"},
	}},
	{"a rejected draft is committed", breaks(7), []edit{
		{"scheduler/result.go", "		m.cache.Commit(j.kv, j.computed)",
			"if PLANTED && len(result.Tokens) <= row.Drafts { m.cache.Commit(j.kv, j.computed+1) } else { m.cache.Commit(j.kv, j.computed) }"},
	}},
	{"a transfer ends with its first rank", breaks(8), []edit{
		{"transfer/machine.go", "slices.Contains(m.reported, false)", "slices.Contains(m.reported, false) && !PLANTED"},
	}},
	{"a cancelled transfer ends at once", breaks(8), []edit{
		{"transfer/machine.go", "			m.Move(out, cancel, nil)", `m.Move(out, cancel, nil)
			if PLANTED { out.Send(mail.Scheduler(m.Epoch), mail.TransferEnded{Transfer: m.ID, Outcome: mail.Abandoned}) }`},
	}},
	{"a new worker is trusted to know the old one's slots", breaks(9), []edit{
		{"scheduler/recover.go", "j.slotStarted = false", "j.slotStarted = j.slotStarted && PLANTED"},
	}},
	{"a retry forgets a delivered token", breaks(10), []edit{
		{"request/submit.go", "	r := &t.Request\n", "if PLANTED && len(t.output) > 0 && t.constraint == nil { t.output = t.output[:len(t.output)-1] }\nr := &t.Request\n"},
	}},
	{"a late mask is replaced by the last one", breaks(9), []edit{
		{"scheduler/masks.go", "|| j.consent != given {", "|| j.consent != given && !PLANTED {"},
	}},
	{"a row is chained to one whose masks were late", breaks(11), []edit{
		{"scheduler/overlap.go", "&& !j.lastRowIsLate", "&& (!j.lastRowIsLate || PLANTED)"},
	}},
	{"workers wait for the masks of a scheduler that has died", "stranded step", []edit{
		{"child/worker.go", "w.unmasked.Epoch <= w.quiesced {", "w.unmasked.Epoch <= w.quiesced && !PLANTED {"},
	}},
	{"a chunk ends inside an image", breaks(11), []edit{
		{"scheduler/budget.go", "wanted); inside {", "wanted); inside && !PLANTED {"},
	}},
	{"a step ends with rank 0", breaks(11), []edit{
		{"scheduler/flight.go", "slices.Contains(f.reported, false)", "slices.Contains(f.reported, false) && !(PLANTED && f.reported[0])"},
	}},
	{"a refused request keeps its pins", breaks(12), []edit{
		{"cache/admit.go", "		s.release()\n		c.refusal", "if !PLANTED { s.release() }\nc.refusal"},
	}},
	{"a reply takes a slot from one that has just one more", breaks(13), []edit{
		{"scheduler/order.go", "a.choicesBefore < b.choicesBefore", "(a.choicesBefore < b.choicesBefore || PLANTED && a.choicesBefore == b.choicesBefore)"},
	}},
	{"a choice copies the tokens of another prompt", breaks(14), []edit{
		{"scheduler/choices.go", "if other.Prompt != j.Prompt {", "if other.Prompt != j.Prompt && !PLANTED {"},
	}},
	{"choices do not wait for their prompt's scores", breaks(14), []edit{
		{"scheduler/choices.go", "case m.waitsForPrompt(j):", "case m.waitsForPrompt(j) && !PLANTED:"},
	}},
	{"prompts share the budget whatever their priority", "unfair step", []edit{
		{"scheduler/budget.go", "prompts[served].job.Priority == first.job.Priority", "(prompts[served].job.Priority == first.job.Priority || PLANTED)"},
	}},
	{"a request is convicted with no canary", breaks(15), []edit{
		{"supervisor/canary.go", "	m.canaryDue = true\n", "m.canaryDue = true\nif PLANTED { m.canaryPassed() }\n"},
	}},
	{"a request that read the cache is accused", breaks(15), []edit{
		{"request/blame.go", "case readCache:", "case readCache && !PLANTED:"},
	}},
	{"short canaries make up for a full one", "hang", []edit{
		{"supervisor/canary.go", "!m.canaryDue && m.serving() && msg.Epoch", "(!m.canaryDue || PLANTED) && m.serving() && msg.Epoch"},
	}},
	{"a heartbeat extends a start", "hang", []edit{
		{"child/start.go", "*progress == l.progress {", "*progress == l.progress && !PLANTED {"},
	}},
	{"a crash on Start is not reported", "hang", []edit{
		{"child/life.go", "		l.out.Send(mail.Supervisor, failed)\n		l.out.Send(", "if PLANTED { return }\nl.out.Send(mail.Supervisor, failed)\nl.out.Send("},
	}},
	{"the hash leaves the tokens out, so another prompt hits", foreignHit, []edit{
		{"chain/chain.go", "	for _, token := range content.Tokens {", "for _, token := range content.Tokens {\nif PLANTED { continue }"},
	}},
	{"the hash leaves the salt out", foreignHit, []edit{
		{"chain/chain.go", "	return sha256.Sum256(", "if PLANTED { return sha256.Sum256(data) }\nreturn sha256.Sum256("},
	}},
	{"the hash leaves the image out", foreignHit, []edit{hashWithoutImages}},
	{"blocks are named without their salt", breaks(4), []edit{
		{"chain/chain.go", "content.Salt = root.Salt", "if !PLANTED { content.Salt = root.Salt }"},
	}},
	{"a draft is delivered in place of a pick", breaks(10), []edit{
		{"request/output.go", "	t.drafts = result.Drafts", `
			if PLANTED && row.Drafts >= advanced.Delivered { output.Tokens = row.Tokens[1:][:advanced.Delivered] }
			t.drafts = result.Drafts`},
	}},
	{"the layout's window is one position short", breaks(5), []edit{
		{"../../messages/layout.go", "	return max(0, position-", "if PLANTED { position++ }\nreturn max(0, position-"},
	}},
	{"stores that overlapped a device fault are trusted", breaks(16), []edit{storesAreTrusted}},
	{"a store that overlapped a new worker's canary is trusted", breaks(16), []edit{
		{"scheduler/recover.go", "	m.loseSteps()\n	m.cache.SuspectStore()\n", "if !PLANTED || len(m.inFlight) > 0 { m.cache.SuspectStore() }\n	m.loseSteps()\n"},
	}},
	// The checker passes these three. The simulator's own checks find them.
	{"the hash leaves the image out, and the checker is told no prompts", "wrong read", []edit{
		hashWithoutImages,
		{"../../tracing/check/check.go", "	switch record.Actor {", "if PLANTED && record.OnlyForChecker() { return nil }\nswitch record.Actor {"},
	}},
	{"stores that overlapped a device fault are trusted, by the checker too", "wrong read", []edit{
		storesAreTrusted,
		{"../../tracing/check/blocks.go", "		return c.judgeStore(b)", "if !PLANTED { return c.judgeStore(b) }"},
	}},
	{"a request that does not fit is never tried again", "hang", []edit{
		{"scheduler/admit.go", "	reason = tracing.WaitKV\n", "reason = tracing.WaitKV\nif PLANTED && j.reason == reason { return reason }\n"},
	}},
}
