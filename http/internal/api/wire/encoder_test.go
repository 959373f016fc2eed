package wire

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"troupe/http/internal/generate"
)

func TestPiecewiseJSONEqualsWholeJSON(t *testing.T) {
	type head struct {
		ID string `json:"id,omitempty"`
	}
	// The texts put characters of every length across the encoder's boundaries.
	for i, unit := range []string{"", "a", "a€", "😀\"<\n", "é\x80\x80\x80\x80\x80", "€"} {
		copies := i * i * 700
		text := strings.Repeat(unit, copies)
		first := head{ID: strings.Repeat("x", i%2)}
		numbers := make([]int32, copies)
		for i := range numbers {
			numbers[i] = int32(i)
		}
		reply := httptest.NewRecorder()
		x := &Exchange{Context: t.Context(), Writer: reply}
		list := List{Len: copies, Item: func(i int) any { return i }}
		err := x.Reply(Object{first, Key("text", Text{text, "", "é"}), Key("numbers", Numbers(numbers)), Key("list", list), Key("none", Numbers(nil))})

		var want strings.Builder
		plain := json.NewEncoder(&want)
		plain.SetEscapeHTML(false)
		_ = plain.Encode(struct { // It always encodes.
			head
			Text    string  `json:"text"`
			Numbers []int32 `json:"numbers"`
			List    []int32 `json:"list"`
			None    []int32 `json:"none"`
		}{first, text + "é", numbers, numbers, nil})
		if err != nil || reply.Body.String()+"\n" != want.String() {
			t.Fatalf("%v: got %.200s, want %.200s", err, reply.Body, want.String())
		}
	}
}

// timedWriter records the longest time between two writes.
type timedWriter struct {
	*httptest.ResponseRecorder
	last    time.Time
	longest time.Duration
}

func (w *timedWriter) Write(data []byte) (int, error) {
	w.longest = max(w.longest, time.Since(w.last))
	w.last = time.Now()
	return w.ResponseRecorder.Write(data)
}

func TestAStreamIsNeverSilentForTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := &timedWriter{ResponseRecorder: httptest.NewRecorder(), last: time.Now()}
		x := &Exchange{Context: t.Context(), Writer: writer}
		err := x.Stream(func(events *Events) error {
			for round := range 6 {
				// An event just after a call starts the longest silence.
				if round == 2 || round == 3 {
					events.Send("", round)
				}
				time.Sleep(generate.KeepAliveEvery)
				if err := x.KeepAlive(); err != nil {
					return err
				}
			}
			return nil
		}, func(*Events, *Error) {})
		const comment = ": keep-alive\n\n"
		want := comment + comment + "data: 2\n\ndata: 3\n\n" + comment + comment
		if err != nil || writer.Body.String() != want || writer.longest >= 10*time.Second {
			t.Errorf("%v after a silence of %v: %q", err, writer.longest, writer.Body)
		}
	})
}
