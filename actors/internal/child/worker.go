package child

import (
	"slices"
	"time"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// WorkerTable has a worker's transitions.
var WorkerTable = table(tracing.Worker)

// A step gets one more timeout for each image and each tokensPerTimeout
// positions. A position counts once more for each keysPerToken keys before it.
const (
	tokensPerTimeout = 1024
	keysPerToken     = 32768
)

// Worker watches one rank's worker process.
type Worker struct {
	life
	// steps has the one that the process is running, and any that waits behind it.
	// It means nothing unless the worker is Busy.
	steps []*messages.Step
	// unmasked is the newest of them while its masks have yet to follow it, or else nil.
	unmasked *messages.Step
}

// NewWorker returns a worker with no process yet.
func NewWorker(rank int, timeout time.Duration) *Worker {
	return &Worker{life: newLife(WorkerTable, mail.Worker(rank), timeout)}
}

// Step handles one message. The state changes only if the transition succeeds.
func (w *Worker) Step(message mail.Message, out *machine.Out) {
	next := *w
	next.step(&next, message, out)
	next.releaseFromMasks()
	*w = next
}

// releaseFromMasks declares masks late for an epoch that has ended. Its scheduler will
// not send them, and the next epoch waits for the step. Each rank does the same, since
// all get a scheduler's frames before the supervisor's word of its end.
func (w *Worker) releaseFromMasks() {
	if w.State != tracing.Busy {
		w.unmasked = nil
	}
	if w.unmasked != nil && w.unmasked.Epoch <= w.quiesced {
		w.forwardMasks(messages.NoMasks(w.unmasked))
	}
}

func (w *Worker) forward(frame messages.Frame) {
	switch frame := frame.(type) {
	case *messages.Step:
		w.forwardStep(frame)
	case *messages.Masks:
		w.forwardMasks(frame)
	}
}

func (w *Worker) forwardMasks(masks *messages.Masks) {
	if step := w.unmasked; step == nil || masks.Step != step.ID || masks.Epoch != step.Epoch {
		return
	}
	w.unmasked = nil
	if len(w.steps) == 1 {
		// The process may have been waiting for nothing else.
		w.silence = 0
	}
	w.out.Do(mail.Write{Frame: masks})
}

func (w *Worker) forwardStep(step *messages.Step) {
	if !w.running() || step.Generation != w.generation || step.Epoch <= w.quiesced {
		return
	}
	w.Epoch = step.Epoch
	dispatched := &tracing.Dispatched{Step: step.ID, Generation: step.Generation}
	if w.State == tracing.Busy {
		w.Note(w.out, dispatched)
	} else {
		w.steps = nil
		w.silence = 0
		w.Move(w.out, work, dispatched)
	}
	w.steps = append(slices.Clip(w.steps), step)
	if step.AwaitsMasks() {
		w.unmasked = step
	}
	w.out.Do(mail.Write{Frame: step})
}

func (w *Worker) receive(frame messages.Frame) {
	report, ok := frame.(*messages.StepDone)
	if !ok || w.State != tracing.Busy || report.ID != w.steps[0].ID || report.Epoch != w.steps[0].Epoch {
		return
	}
	step := w.steps[0]
	w.steps = w.steps[1:]
	if len(w.steps) > 0 {
		w.Note(w.out, &tracing.Returned{ID: report.ID})
	} else {
		w.steps = nil
		w.Move(w.out, done, &tracing.Returned{ID: report.ID})
	}
	w.distrustNonFinite(step, report)
	w.out.Send(mail.Scheduler(report.Epoch), mail.StepDone{Rank: int(w.ID), Report: report})
}

// distrustNonFinite records spoiled KV here, since the scheduler may never read the report.
func (w *Worker) distrustNonFinite(step *messages.Step, report *messages.StepDone) {
	for i := range report.Rows {
		if report.Rows[i].NonFinite {
			what := tracing.Distrust{Scope: tracing.DistrustRequest, Request: step.Rows[i].Request, Step: step.ID}
			w.Note(w.out, &tracing.Distrusted{Distrust: what})
		}
	}
}

func (w *Worker) watch(time.Duration) {
	if w.State != tracing.Busy {
		w.heartbeat()
		return
	}
	timeouts := 1.0
	if tokens := w.steps[0].CanaryTokens; tokens > 0 {
		// A canary may have an image.
		timeouts += float64(tokens)/tokensPerTimeout + 1
	}
	for _, row := range w.steps[0].Rows {
		weight := 1 + float64(row.Position)/keysPerToken
		timeouts += weight*float64(row.Count())/tokensPerTimeout + float64(len(row.Images))
	}
	w.expect(time.Duration(timeouts * float64(w.timeout)))
}
