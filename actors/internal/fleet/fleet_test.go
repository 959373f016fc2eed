package fleet

import (
	"slices"
	"testing"
	"time"

	"troupe/actors/internal/mail"
	"troupe/actors/internal/request"
	"troupe/actors/internal/shared"
	"troupe/actors/internal/tape"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/check"
)

// The simulator runs the fleet before whole engines. Here they have only their requests'
// actors, so that a test can place each change of status and each race.

// rig is a fleet whose mail waits until [rig.settle].
type rig struct {
	*Fleet
	// pending has the deliveries, in order.
	pending []func()
	// reads has each report of what a client has read, by the request's number.
	reads map[uint64]int
}

// mailboxes is the [tree.Runtime] of one engine.
type mailboxes struct {
	*rig
	open map[mail.Address]func(mail.Message)
}

func (m mailboxes) Open(address mail.Address, _ mail.Dispatch, receive func(mail.Message)) {
	m.open[address] = receive
	m.Send(address, mail.Born{})
}

func (m mailboxes) Send(to mail.Address, message mail.Message) {
	if read, ok := message.(mail.Read); ok {
		m.reads[to.ID] = read.Tokens
	}
	m.pending = append(m.pending, func() {
		if receive := m.open[to]; receive != nil {
			receive(message)
		}
	})
}

func (m mailboxes) Close(address mail.Address) { delete(m.open, address) }

func (mailboxes) After(time.Duration, func()) {}

func (r *rig) settle() {
	for len(r.pending) > 0 {
		next := r.pending[0]
		r.pending = r.pending[1:]
		next()
	}
}

var (
	roomy   = [messages.Tiers]int{100}
	serving = mail.Status{State: tracing.Serving, Pages: roomy}
	brief   = mail.Status{State: tracing.Recovering, Pages: roomy}
	long    = mail.Status{State: tracing.Recovering, Pages: roomy, LongRecovery: true}
	failed  = mail.Status{State: tracing.Failed, Pages: roomy, Cause: "gave up"}
	retried = mail.Status{State: tracing.Serving, Pages: roomy, Cause: "gave up"}
)

func newRig(statuses ...mail.Status) *rig {
	r := &rig{reads: map[uint64]int{}}
	var trees []*tree.Tree
	var recorders []*tracing.Recorder
	for range statuses {
		recorder := tracing.NewRecorder(check.New(), time.Now)
		recorders = append(recorders, recorder)
		trees = append(trees, tree.New(tree.Config{
			Layout: messages.Layout{PagesPerBlock: [messages.MaxGroups]int{1}}, PrefixCaching: true,
			Recorder: recorder, Tape: &tape.Tape{}, Runtime: mailboxes{r, map[mail.Address]func(mail.Message){}},
		}))
	}
	r.Fleet = New(trees, recorders)
	for i, status := range statuses {
		r.Publish(i, status)
	}
	return r
}

// user notes what happens to one request.
type user struct {
	*Ticket
	// engines has each that the request has been on.
	engines []int
	number  uint64
	endings []messages.Ending
}

func (u *user) Placed(engine int, number uint64) {
	u.engines = append(u.engines, engine)
	u.number = number
}

func (*user) Observe(*request.Machine) {}

func (u *user) Deliver(output messages.Output) { u.endings = append(u.endings, *output.Ending) }

func (*user) Retire() {}

// submit sends a prompt that is one token many times over.
func (r *rig) submit(token int32, pin *int, siblings *Siblings) *user {
	u := &user{}
	asked := messages.Request{Prompt: slices.Repeat([]int32{token}, 100), MaxTokens: 1, Engine: pin}
	u.Ticket = r.NewTicket(tree.Choice{Number: r.TakeNumbers(1), Request: asked, Prompt: &shared.Prompt{}}, siblings, u)
	u.Start()
	return u
}

func (r *rig) expect(t *testing.T, u *user, engines []int, endings ...messages.Ending) {
	t.Helper()
	r.settle()
	if !slices.Equal(u.engines, engines) || !slices.Equal(u.endings, endings) {
		t.Fatalf("the request has been on %v and ended with %v; want %v and %v", u.engines, u.endings, engines, endings)
	}
}

func TestPrefixThatIsStillBeingComputedDrawsARequest(t *testing.T) {
	r := newRig(serving, serving)
	r.expect(t, r.submit(1, nil, &Siblings{}), []int{0})
	r.expect(t, r.submit(1, nil, &Siblings{}), []int{0})
	r.expect(t, r.submit(2, nil, &Siblings{}), []int{1})
}

func TestSiblingsStayTogetherAndMoveTogether(t *testing.T) {
	r := newRig(serving, serving, serving)
	siblings := &Siblings{}
	users := []*user{r.submit(1, nil, siblings), r.submit(2, nil, siblings), r.submit(3, nil, siblings)}
	r.Publish(0, long)
	for _, u := range users {
		r.expect(t, u, []int{0, 1})
	}
}

func TestPinHoldsThroughABriefRecoveryOnly(t *testing.T) {
	r := newRig(serving, brief)
	u := r.submit(1, new(1), &Siblings{})
	r.expect(t, u, []int{1})
	r.Publish(1, long)
	r.expect(t, u, []int{1, 0})
	for _, status := range []mail.Status{long, failed, retried} {
		r.Publish(1, status)
		r.expect(t, r.submit(1, new(1), &Siblings{}), []int{0})
	}
	r.Publish(1, serving)
	r.expect(t, r.submit(1, new(1), &Siblings{}), []int{1})
}

func TestRequestWaitsForWhicheverEngineIsBackFirst(t *testing.T) {
	r := newRig(long, long)
	u := r.submit(1, new(0), &Siblings{})
	r.expect(t, u, []int{0})
	r.Publish(0, failed)
	r.expect(t, u, []int{0, 1})
	r.Publish(0, serving)
	r.expect(t, u, []int{0, 1, 0})
}

func TestLastEngineToGiveUpEndsEveryRequestForGood(t *testing.T) {
	r := newRig(serving, serving)
	u := r.submit(1, nil, &Siblings{})
	r.Publish(0, failed)
	// The request has been told to move, and has not read that yet.
	r.GiveUp(1, "gave up last")
	r.expect(t, u, []int{0, 0}, GaveUp(failed.Cause))
	r.Publish(0, serving)
	if r.Failure() != "gave up last" {
		t.Errorf("the failure is %q", r.Failure())
	}
}

func TestCondemnedEngineIsOutUntilItsSupervisorHasStartedOver(t *testing.T) {
	r := newRig(serving, serving)
	r.GiveUp(0, "stalled")
	for _, status := range []mail.Status{brief, serving, failed, retried} {
		if r.Publish(0, status); r.Statuses()[0].Alive {
			t.Fatalf("it is alive after %+v", status)
		}
	}
	if r.Publish(0, serving); !r.Statuses()[0].TakesWork {
		t.Error("it is not back")
	}
}

func TestRequestNeverMovesToAPoolThatIsTooSmall(t *testing.T) {
	r := newRig(serving, mail.Status{State: tracing.Serving, Pages: [messages.Tiers]int{2}})
	u := r.submit(1, new(1), &Siblings{})
	r.Publish(0, long)
	r.expect(t, u, []int{0})
	r.Publish(0, failed)
	r.expect(t, u, []int{0}, GaveUp(failed.Cause))
}

func TestClientsMailThatCrossesAMoveIsRepeated(t *testing.T) {
	r := newRig(serving, serving)
	u := r.submit(1, nil, &Siblings{})
	r.Publish(0, long)
	cancelled := messages.Ending{Reason: messages.ReasonAbort}
	u.Read(7)
	u.Abort(cancelled)
	r.expect(t, u, []int{0, 1}, cancelled)
	if r.reads[u.number] != 7 {
		t.Errorf("the new actor was told of %d tokens read", r.reads[u.number])
	}
}

func TestDroppedRequestEndsOnceAndStays(t *testing.T) {
	r := newRig(serving, serving)
	u := r.submit(1, nil, &Siblings{})
	r.Drop(0, u.number, GaveUp("crashed"))
	r.Drop(0, u.number, GaveUp("crashed"))
	r.GiveUp(0, "crashed")
	r.expect(t, u, []int{0}, GaveUp("crashed"))
}
