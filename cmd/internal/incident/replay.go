package incident

import (
	"strings"

	"troupe/actors"
	"troupe/tracing"
	"troupe/tracing/report"
)

// Replay plays the file's recording, if it has one. It returns an account of that, whose last
// line is the verdict, and whether the machines faulted.
func (f *File) Replay() (account string, faulted bool) {
	var p page
	p.line("")
	if !f.Recorded {
		p.line("Nothing to replay: the file has no recording, which only a crash of the scheduler or the cache leaves.")
		return p.String(), false
	}
	replayed, err := actors.Replay(f.Recording)
	if err != nil {
		p.line("Not replayed, since this troupe cannot play the recording: %v. Use troupe %s.", err, f.Server.Version)
		return p.String(), false
	}
	start := "the start of an epoch, which replays exactly"
	if replayed.MidEpoch {
		start = "a snapshot in mid-epoch, which replays closely but not exactly"
	}
	p.line("Replay:")
	p.line("  It begins at %s.", start)
	p.line("  Cached blocks: %d. Requests: %d. Seconds: %.1f. Steps: %d, of which %d came out as recorded.",
		replayed.Blocks, replayed.Requests, replayed.Span.Seconds(), replayed.Steps, replayed.StepsAsRecorded)
	if replayed.Tries > 1 {
		p.line("  It was played %d times, with some steps early or late from the second on.", replayed.Tries)
	}
	if fault := replayed.Fault; fault != nil && fault.Cause != f.Cause {
		p.list("Stack in the replay", first(linesOf(Stack(fault.Stack)), toldStackLines))
		p.list("History in the replay", last(fault.History, toldTransitions))
	}
	p.line("")
	f.judge(&p, replayed)
	return p.String(), replayed.Fault != nil
}

func (f *File) judge(p *page, replayed report.Replay) {
	// A panic may have come from the code around the machines, which no replay runs.
	panicked := f.Stack != ""
	switch {
	case replayed.Fault == nil && (replayed.MidEpoch || panicked):
		p.line("The replay ended clean. Unless it faults on troupe %s, which made the file, that proves nothing.", f.Server.Version)
	case replayed.Fault == nil:
		p.line("The replay ended clean.")
	case replayed.Fault.Cause == f.Cause:
		p.line("The replay reached the same fault: %s", replayed.Fault.Cause)
	case kindOf(replayed.Fault.Cause) == kindOf(f.Cause):
		p.line("The replay reached the same fault, though its numbers may differ: %s", replayed.Fault.Cause)
	default:
		p.line("The replay reached another fault: %s", replayed.Fault.Cause)
	}
}

// kindOf leaves out the numbers of a cause, but for the invariant's, and all that a file does.
func kindOf(cause string) string {
	invariant, problem, _ := strings.Cut(Cause(&tracing.Incident{Scope: tracing.ScopeEngine, Cause: cause}), ":")
	return invariant + withoutNumbers(problem)
}
