package mailbox

import (
	"slices"
	"testing"
	"testing/synctest"

	"troupe/actors/internal/mail"
)

func TestMailFollowsBornInOrder(t *testing.T) {
	const count = 1000
	for _, inline := range []bool{false, true} {
		s := NewSystem()
		got := make(chan mail.Message, count+1)
		s.Open(mail.Supervisor, inline, func(message mail.Message) { got <- message })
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
	s.Open(mail.Supervisor, true, func(message mail.Message) {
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

// The bubble fails the test if a goroutine is left waiting for mail.
func TestActorsLeaveNoGoroutineBehind(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		s := NewSystem()
		for number := range uint64(10) {
			s.Open(mail.Request(number), false, func(mail.Message) {})
			s.Send(mail.Request(number), mail.Read{})
		}
		s.Close(mail.Request(0))
		s.Send(mail.Request(0), mail.Read{})
		s.Shutdown()
	})
}
