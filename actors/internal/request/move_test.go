package request

import (
	"maps"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/tracing"
)

// moves plays a script on each of a request's actors in turn. All but the last must end in a move.
func moves(t *testing.T, first string, later ...string) {
	t.Helper()
	moving := maps.Clone(words)
	moving["move"] = mail.Move{}
	moving["gave-up"] = mail.Move{GaveUp: true}
	m := newRequest(nil)
	script.Play(t, m, moving, `
		born  -> waiting    [supervisor.Join]
		begin -> waiting    [scheduler.Enqueue(1)]
		admit -> prefilling []
		first -> decoding   [supervisor.Progressed scheduler.Continue Deliver(5)]`+first)
	for _, lines := range later {
		config := *m.state.Config
		config.Origin = Origin{Joined: &tracing.Joined{}, Handover: m.Handover()}
		m = New(config)
		script.Play(t, m, moving, "born -> recovering [supervisor.Join]"+lines)
	}
}

func TestMoveWaitsForNoSchedulerAndLeavesItsMailUnread(t *testing.T) {
	moves(t, `
		move   -> moving [scheduler.Leave Depart]
		second -> moving []
		abort  -> moving []
		move   -> moving []
		left   -> moved  [supervisor.Gone Retire]`, `
		begin  -> recovering [scheduler.Enqueue(2)]
		admit  -> prefilling []
		four   -> draining   [supervisor.Progressed scheduler.Leave Deliver(1,2,3,4,length)]`)
}

func TestPauseOutlastsAMove(t *testing.T) {
	moves(t, `
		three -> paused [scheduler.Pause Deliver(6,7,8)]
		move  -> moving [scheduler.Leave Depart]`, `
		begin -> recovering [scheduler.Enqueue(5,paused)]
		read  -> recovering [scheduler.Continue]`)
}

func TestStrikesMoveAndAnAccusationIsMadeAgain(t *testing.T) {
	moves(t, threeStrikes+`
		move      -> moving     [Depart]
		convicted -> moving     []`, `
		begin     -> recovering [scheduler.Enqueue(2,alone)]
		admit     -> prefilling []
		struck    -> recovering [scheduler.Leave supervisor.Accused]
		convicted -> draining   [Deliver(error)]`)
}

const admittedAgain = `
		begin -> recovering [scheduler.Enqueue(2)]
		admit -> prefilling []`

func TestRequestThatGetsNoFurtherStaysAndFailsWithTheThirdEngine(t *testing.T) {
	moves(t, `
		move    -> moving     [scheduler.Leave Depart]`, admittedAgain+`
		move    -> prefilling []
		gave-up -> moving     [scheduler.Leave Depart]`, `
		gave-up -> moved      [Depart supervisor.Gone Retire]`, admittedAgain+`
		gave-up -> draining   [scheduler.Leave Deliver(error)]`)
}

func TestRequestThatGetsFurtherMovesAgain(t *testing.T) {
	moves(t, `
		move   -> moving   [scheduler.Leave Depart]`, admittedAgain+`
		second -> decoding [supervisor.Progressed scheduler.Continue Deliver(6)]
		move   -> moving   [scheduler.Leave Depart]`)
}
