package tape

import (
	"slices"

	"troupe/actors/internal/mail"
)

func (t *Tape) hearScheduler(message mail.Message) {
	if _, born := message.(mail.Born); born {
		t.older = nil
		t.newer = t.starting
		t.starting = nil
		t.listening = true
	}
	if !t.listening {
		return
	}
	_, isReport := message.(mail.StepDone)
	t.rotateIfFull(isReport && len(t.flights) > 0 && t.flights[0].reports == 0)
	switch msg := message.(type) {
	case mail.Born:
		t.add(Cue{Kind: StartScheduler})
	case mail.Enqueue:
		j := newJob(msg)
		t.jobs[j.Request] = j
		t.newer.units += j.units()
		t.add(j.enqueueCue())
	case mail.Continue:
		t.hearAnswer(Cue{Kind: Continue, Request: msg.Request, Next: describeNext(msg.Next)})
	case mail.Pause:
		t.hearAnswer(Cue{Kind: Pause, Request: msg.Request})
	case mail.Leave:
		t.hearLeave(msg.Request)
	case mail.Unpark:
		t.add(Cue{Kind: Unpark, Request: msg.Request})
	case mail.StepDone:
		t.hearReport(msg)
	case mail.GraceOver:
		if msg.Step == t.lastReported {
			t.add(Cue{Kind: GraceOver})
		}
	case mail.TransferEnded:
		t.add(Cue{Kind: TransferEnded, Detail: &Detail{Number: msg.Transfer}})
	case mail.HostGrew:
		t.hostPages = msg.Pages
		t.add(Cue{Kind: HostGrew, Detail: &Detail{Pages: msg.Pages}})
	case mail.ForgetAll:
		t.add(Cue{Kind: ForgetAll, Detail: &Detail{Number: msg.Distrust}})
	case mail.WorkersLost:
		t.flights = nil
		t.generation = 0
		t.add(Cue{Kind: WorkersLost, Detail: &Detail{Failed: msg.DeviceFault, Number: msg.Distrust}})
	case mail.WorkersReady:
		t.generation = msg.Generation
		t.add(Cue{Kind: WorkersReady, Detail: &Detail{Number: msg.Generation}})
	case mail.RunCanary:
		t.add(Cue{Kind: RunCanary})
	case mail.Fault:
		t.add(Cue{Kind: Fault, Detail: &Detail{Target: msg.Target}})
	case mail.Halt:
		t.listening = false
	}
}

// hearAnswer takes a request's Continue or Pause.
func (t *Tape) hearAnswer(cue Cue) {
	j := t.jobs[cue.Request]
	if j == nil {
		return
	}
	j.paused = cue.Kind == Pause
	if !j.paused {
		j.next = cue.Next
	}
	t.add(cue)
}

func (t *Tape) hearLeave(request uint64) {
	detail := &Detail{}
	if j := t.jobs[request]; j != nil {
		detail.Tokens = j.tokens.Len()
	}
	delete(t.jobs, request)
	t.add(Cue{Kind: Leave, Request: request, Detail: detail})
}

func (t *Tape) hearReport(msg mail.StepDone) {
	at := slices.IndexFunc(t.flights, func(f *flight) bool { return msg.Reports(f.step) })
	if at < 0 {
		return
	}
	f := t.flights[at]
	detail := &Detail{Rank: msg.Rank, Rows: len(f.jobs), Tokens: f.step.Tokens()}
	if msg.Rank == 0 {
		f.results = msg.Report.Rows
		for i := range f.results {
			if f.results[i].NonFinite {
				detail.NonFinite = append(detail.NonFinite, f.step.Rows[i].Request)
			}
		}
	}
	t.add(Cue{Kind: StepDone, Detail: detail})
	f.reports++
	if f.reports == t.cache.Ranks {
		t.flights = slices.Delete(t.flights, at, at+1)
		t.lastReported = f.step.ID
		f.keepPicks(t.cache.DraftTokens > 0)
	}
}

func (t *Tape) hearTransfer(number uint64, message mail.Message) {
	switch msg := message.(type) {
	case mail.CopyDone:
		t.add(Cue{Kind: CopyDone, Detail: &Detail{Number: number, Rank: msg.Rank, Failed: msg.Report.Error != ""}})
	case mail.Cancel:
		t.add(Cue{Kind: Cancel, Detail: &Detail{Number: number}})
	case mail.Crashed:
		t.add(Cue{Kind: TransferCrashed, Detail: &Detail{Number: number}})
	}
}
