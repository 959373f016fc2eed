package mailbox

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"troupe/actors/internal/mail"
)

func TestMailFollowsBornInOrder(t *testing.T) {
	const count = 1000
	for _, dispatch := range []mail.Dispatch{mail.Alone, mail.Inline, mail.Shared} {
		s := NewSystem()
		got := make(chan mail.Message, count+1)
		s.Open(mail.Supervisor, dispatch, func(message mail.Message) { got <- message })
		for i := range count {
			s.Send(mail.Supervisor, mail.Read{Tokens: i})
		}
		if first := <-got; first != (mail.Born{}) {
			t.Errorf("the first message is %#v", first)
		}
		for i := range count {
			if message := <-got; message != (mail.Read{Tokens: i}) {
				t.Fatalf("message %d is %#v", i, message)
			}
		}
		s.Shutdown()
	}
}

func TestInlineActorMayCloseItselfAndGetsNoMore(t *testing.T) {
	s := NewSystem()
	defer s.Shutdown()
	var got []mail.Message
	closed := make(chan struct{})
	s.Open(mail.Supervisor, mail.Inline, func(message mail.Message) {
		got = append(got, message)
		if message == (mail.Retire{}) {
			s.Send(mail.Supervisor, mail.Read{})
			s.Close(mail.Supervisor)
			close(closed)
		}
	})
	s.Send(mail.Supervisor, mail.Retire{})
	<-closed
	s.Send(mail.Supervisor, mail.Left{})
	if want := []mail.Message{mail.Born{}, mail.Retire{}}; !slices.Equal(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestSharingActorsPassMailOnWhileAnotherIsStuck(t *testing.T) {
	const count = 1000
	s := NewSystem()
	defer s.Shutdown()
	arrived := make(chan struct{})
	s.Open(mail.Supervisor, mail.Alone, func(mail.Message) { <-arrived })
	var handled atomic.Int64
	for number := range uint64(count) {
		s.Open(mail.Request(number), mail.Shared, func(message mail.Message) {
			handled.Add(1)
			switch {
			case message == mail.Born{}:
			case number == count-1:
				close(arrived)
			default:
				s.Send(mail.Request(number+1), message)
			}
		})
	}
	s.Send(mail.Request(0), mail.Read{})
	<-arrived
	if handled.Load() != 2*count {
		t.Errorf("%d messages were handled", handled.Load())
	}
}

func TestABacklogGetsAFewMoreGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d sharedDispatcher
		// The second round shows that the first one's goroutines have been counted out.
		for range 2 {
			const count = 1000
			var begun atomic.Int64
			release := make(chan struct{})
			schedule := func(mailboxes int) int64 {
				for range mailboxes {
					d.Schedule(func() {
						begun.Add(1)
						<-release
					})
				}
				synctest.Wait()
				return begun.Load()
			}
			schedule(1)
			if running := schedule(runnerShare); running != 1 {
				t.Errorf("%d goroutines run while only one share waits", running)
			}
			if running := schedule(count - runnerShare - 1); running != mostRunners {
				t.Errorf("%d goroutines run a backlog, want %d", running, mostRunners)
			}
			close(release)
			synctest.Wait()
			if begun.Load() != count {
				t.Errorf("%d of %d mailboxes ran", begun.Load(), count)
			}
		}
	})
}
