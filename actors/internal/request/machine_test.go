package request

import (
	"strings"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/script"
	"troupe/messages"
	"troupe/tracing"
)

const stopToken = 9

// picks is the result of a step that verified all but the last of tokens.
func picks(position int, tokens ...int32) mail.Stepped {
	row := &messages.Row{Position: position, Tokens: tokens, Drafts: len(tokens) - 1, Sample: true}
	return mail.Stepped{Epoch: 1, Row: row, Result: &messages.RowResult{Tokens: tokens}}
}

var words = script.Words{
	"born": mail.Born{}, "begin": mail.Begin{Epoch: 1}, "begin-2": mail.Begin{Epoch: 2},
	"admit": mail.Admitted{Epoch: 1}, "preempt": mail.Preempted{Epoch: 1}, "left": mail.Left{Epoch: 1},
	"first": picks(0, 5), "second": picks(1, 6), "three": picks(1, 6, 7, 8), "stop-inside": picks(1, 6, stopToken, 8),
	"four":   picks(1, 1, 2, 3, 4),
	"nan":    mail.Stepped{Epoch: 1, Result: &messages.RowResult{NonFinite: true}},
	"struck": mail.Interrupted{Epoch: 1, Strike: true}, "forgotten": mail.Interrupted{Epoch: 1, Forgotten: true},
	"convicted": mail.Convicted{}, "acquitted": mail.Acquitted{},
	"hit":   mail.Admitted{Epoch: 1, Hit: tracing.Admitted{DeviceTokens: 16}},
	"chunk": mail.Stepped{Epoch: 1, Row: &messages.Row{Tokens: []int32{1}}, Result: &messages.RowResult{}},
	"read":  mail.Read{Tokens: 4}, "fault": mail.Fault{},
	"aimed": mail.Fault{Target: messages.FaultRequest},
	"abort": mail.Abort{Ending: messages.Ending{Reason: messages.ReasonAbort}},
}

// newRequest has a prompt of one token, may make five, and pauses after four.
func newRequest(constraint messages.Constraint) *Machine {
	return New(Config{Number: 1, CreditTokens: 4, Request: messages.Request{
		Prompt: []int32{1}, MaxTokens: 5, Sampling: messages.Sampling{StopTokens: []int32{stopToken}}, Constraint: constraint,
	}})
}

// play starts with a request that has had its first token.
func play(t *testing.T, lines string) {
	t.Helper()
	script.Play(t, newRequest(nil), words, `
		born  -> waiting    [supervisor.Join]
		begin -> waiting    [scheduler.Enqueue(1)]
		admit -> prefilling []
		first -> decoding   [supervisor.Progressed scheduler.Continue Deliver(5)]`+lines)
}

func TestAbortEndsOnceAndWaitsForItsBlocks(t *testing.T) {
	play(t, `
		abort  -> draining [scheduler.Leave Deliver(abort)]
		second -> draining []
		abort  -> draining []
		left   -> finished [supervisor.Gone Retire]
		abort  -> finished []`)
}

func TestEndedRequestHandsAnInjectedFaultBack(t *testing.T) {
	play(t, `
		abort -> draining [scheduler.Leave Deliver(abort)]
		aimed -> draining [scheduler.Fault]`)
}

func TestAcceptedDraftsEndWhereSingleStepsWould(t *testing.T) {
	play(t, `
		stop-inside -> draining [scheduler.Leave Deliver(6,9,stop)]`)
	play(t, `
		four -> draining [scheduler.Leave Deliver(1,2,3,4,length)]`)
}

func TestPauseOutlastsAPreemptionAndAnEpoch(t *testing.T) {
	play(t, `
		three     -> paused     [scheduler.Pause Deliver(6,7,8)]
		preempt   -> preempted  []
		forgotten -> recovering []
		begin-2   -> recovering [scheduler.Enqueue(5,paused)]
		read      -> recovering [scheduler.Continue]`)
}

func TestResultOfAnOldEpochIsIgnored(t *testing.T) {
	play(t, `
		forgotten -> recovering []
		begin-2   -> recovering [scheduler.Enqueue(2)]
		second    -> recovering []`)
}

func TestEndedRequestNeedsNoAnswerFromADeadScheduler(t *testing.T) {
	play(t, `
		abort     -> draining [scheduler.Leave Deliver(abort)]
		forgotten -> finished [supervisor.Gone Retire]`)
}

const threeStrikes = `
		struck -> recovering [scheduler.Continue]
		struck -> recovering [scheduler.Continue(alone)]
		struck -> recovering [scheduler.Leave supervisor.Accused]`

func TestThirdStrikeFailsItOnceACanaryHasPassed(t *testing.T) {
	play(t, threeStrikes+`
		left      -> recovering []
		forgotten -> recovering []
		begin-2   -> recovering []
		convicted -> failed     [Deliver(error) supervisor.Gone Retire]`)
}

func TestAcquittedRequestIsSubmittedOnce(t *testing.T) {
	play(t, threeStrikes+`
		acquitted -> recovering []
		begin     -> recovering []
		left      -> recovering [scheduler.Enqueue(2)]
		struck    -> recovering [scheduler.Continue]`)
}

func TestSuspectThatReadTheCacheIsTriedWithoutIt(t *testing.T) {
	m := New(Config{Number: 1, CreditTokens: 4, PrefixCaching: true, Request: messages.Request{Prompt: make([]int32, 20), MaxTokens: 5}})
	script.Play(t, m, words, `
		born   -> waiting    [supervisor.Join]
		begin  -> waiting    [scheduler.Enqueue(20)]
		hit    -> prefilling []
		struck -> recovering [scheduler.Continue]
		struck -> recovering [scheduler.Continue(alone)]
		struck -> recovering [scheduler.Leave]
		left   -> recovering [scheduler.Enqueue(20,uncached,alone)]
		admit  -> prefilling []
		struck -> recovering [scheduler.Leave supervisor.Accused]`)
}

func TestRetryThatWasLaterResumedFromTheCacheIsTriedWithoutIt(t *testing.T) {
	m := New(Config{Number: 1, CreditTokens: 4, PrefixCaching: true, Request: messages.Request{Prompt: []int32{1}, MaxTokens: 5}})
	script.Play(t, m, words, `
		born    -> waiting    [supervisor.Join]
		fault   -> recovering [panic incident(request)]
		begin   -> recovering [scheduler.Enqueue(1,uncached)]
		admit   -> prefilling []
		first   -> decoding   [supervisor.Progressed scheduler.Continue Deliver(5)]
		preempt -> preempted  []
		hit     -> prefilling []
		struck  -> recovering [scheduler.Continue]
		struck  -> recovering [scheduler.Continue(alone)]
		struck  -> recovering [scheduler.Leave]
		left    -> recovering [scheduler.Enqueue(2,uncached,alone)]`)
}

func TestRequestThatAdvancesBetweenStrikesGetsSix(t *testing.T) {
	const recomputed = `
		struck -> recovering [scheduler.Continue]
		chunk  -> prefilling []`
	play(t, strings.Repeat(recomputed, 4)+`
		struck -> recovering [scheduler.Continue(alone)]
		chunk  -> prefilling []
		struck -> recovering [scheduler.Leave supervisor.Accused]`)
}

func TestAdvancingClearsStrikes(t *testing.T) {
	play(t, `
		struck -> recovering [scheduler.Continue]
		struck -> recovering [scheduler.Continue(alone)]
		second -> decoding   [supervisor.Progressed scheduler.Continue Deliver(6)]
		struck -> recovering [scheduler.Continue]`)
}

func TestRetriesOnceWithoutTheCache(t *testing.T) {
	play(t, `
		fault -> recovering [panic incident(request) scheduler.Leave]
		left  -> recovering [scheduler.Enqueue(2,uncached)]
		admit -> prefilling []
		nan   -> recovering [scheduler.Leave supervisor.Accused]
		convicted -> draining [Deliver(error)]`)
}

type brokenGrammar struct{ messages.Constraint }

func (brokenGrammar) Mask() messages.Mask { panic("a bug in a grammar") }

func TestPanicThatItsReplayRepeatsIsStillAnIncident(t *testing.T) {
	script.Play(t, newRequest(brokenGrammar{}), words, `
		born  -> waiting [supervisor.Join]
		begin -> failed  [panic panic incident(request) Deliver(error) supervisor.Gone Retire]`)
}
