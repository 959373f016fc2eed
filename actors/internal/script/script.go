// Package script plays scenarios against one machine, for tests. A race becomes a
// few ordered lines, each a message, the state after it, and its effects:
//
//	abort  -> draining  [scheduler.Leave Deliver(abort)]
//	left   -> finished  [supervisor.Gone Retire]
//
// "tick*8" sends a message eight times, and expects the same of each.
package script

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"troupe/actors/internal/machine"
	"troupe/actors/internal/mail"
	"troupe/tracing"
)

// Words names the messages that a script may send.
type Words map[string]mail.Message

// player follows the records for the machine's state, its incidents and its distrust.
type player struct {
	// state is the machine's, as its records show it.
	state tracing.State
	// shown describes the effects of the present line.
	shown []string
}

func (p *player) Commit(records []tracing.Record) *tracing.Violation {
	for _, record := range records {
		p.state = record.To
		switch detail := record.Detail.(type) {
		case *tracing.Incident:
			p.shown = append(p.shown, fmt.Sprintf("incident(%s)", detail.Scope))
		case *tracing.Distrusted:
			p.shown = append(p.shown, fmt.Sprintf("distrust(%s)", detail.Scope))
		}
	}
	return nil
}

// Play stops the test at the first line that m does not follow. After a panic,
// which shows among the effects, m is told Crashed as its host would tell it.
func Play(t *testing.T, m machine.Machine, words Words, script string) {
	t.Helper()
	p := &player{state: tracing.New}
	out := machine.NewOut(p)
	for line := range strings.Lines(strings.TrimSpace(script)) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		word, count, _ := strings.Cut(fields[0], "*")
		times, _ := strconv.Atoi(count) // No count means once.
		if words[word] == nil {
			t.Fatalf("no message is called %q", word)
		}
		for range max(times, 1) {
			before := p.state
			p.shown = nil
			p.deliver(out, m, words[word])
			got := fmt.Sprintf("%s -> %s %v", fields[0], p.state, p.shown)
			if want := strings.Join(fields, " "); got != want {
				t.Fatalf("from %s, the script says\n\t%s\nbut the machine did\n\t%s", before, want, got)
			}
		}
	}
}

func (p *player) deliver(out *machine.Out, m machine.Machine, message mail.Message) {
	effects, failure := out.Run(m, message)
	if failure != nil {
		p.shown = append(p.shown, "panic")
		p.deliver(out, m, mail.Crashed{Failure: *failure, Lost: message})
	}
	for _, effect := range effects {
		name := describe(effect.Message)
		if effect.To != (mail.Address{}) {
			name = fmt.Sprintf("%s.%s", effect.To.Actor, name)
		}
		if effect.After > 0 {
			name += "@" + effect.After.String()
		}
		p.shown = append(p.shown, name)
	}
}

// describe gives a message's type, with the fields that scenarios turn on.
func describe(message mail.Message) string {
	var details []string
	when := func(holds bool, detail string) {
		if holds {
			details = append(details, detail)
		}
	}
	switch msg := message.(type) {
	case mail.Write:
		when(true, reflect.TypeOf(msg.Frame).Elem().Name())
	case mail.Forward:
		when(true, reflect.TypeOf(msg.Frame).Elem().Name())
	case mail.Deliver:
		for _, token := range msg.Output.Tokens {
			when(true, fmt.Sprint(token))
		}
		if ending := msg.Output.Ending; ending != nil {
			when(true, string(ending.Reason))
		}
	case mail.Enqueue:
		when(true, fmt.Sprint(msg.Job.Tokens.Len()))
		when(msg.Job.NoCacheReads, "uncached")
		when(msg.Next == nil, "paused")
		when(msg.Next != nil && msg.Next.AloneUntil > 0, "alone")
	case mail.Continue:
		when(msg.Next.AloneUntil > 0, "alone")
	case mail.Interrupted:
		when(msg.Strike, "strike")
	case mail.WorkersLost:
		when(msg.DeviceFault, "device")
	case mail.StartCache:
		when(msg.ResidentHostPages > 0, fmt.Sprint(msg.ResidentHostPages))
	case mail.TransferEnded:
		when(true, [...]string{"committed", "abandoned", "broken"}[msg.Outcome])
	}
	name := reflect.TypeOf(message).Name()
	if len(details) == 0 {
		return name
	}
	return name + "(" + strings.Join(details, ",") + ")"
}
