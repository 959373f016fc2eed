package wire

import (
	"net/http"

	"troupe/http/internal/panics"
)

// Events is a stream of server-sent events. Each is one write unless it is very
// long, since some clients mishandle a read that ends inside one. After a failure,
// nothing more is sent and Err says why.
type Events struct {
	// KeepAlive is the whole event that breaks a silence.
	KeepAlive string

	encoder *encoder
	// sent means that an event was sent since the last call of [Exchange.KeepAlive].
	sent bool
}

// Stream sends the headers and runs produce. Then it calls end exactly once,
// with what failed or nil, even if produce panicked.
func (x *Exchange) Stream(produce func(*Events) error, end func(*Events, *Error)) error {
	x.ReleaseBody()
	header := x.Writer.Header()
	header.Set("Content-Type", "text/event-stream; charset=utf-8")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no") // Or nginx would hold events back.
	x.Writer.WriteHeader(http.StatusOK)
	control := http.NewResponseController(x.Writer)
	events := &Events{KeepAlive: ": keep-alive\n\n"}
	events.encoder = newEncoder(x.Context, func(piece []byte) error {
		if _, err := x.Writer.Write(piece); err != nil {
			return err
		}
		return control.Flush()
	})
	events.encoder.flush()
	x.events = events
	defer func() { abortIfCut(x.Writer, events.Err()) }()

	err := x.Outcome(panics.Protect(func() error { return produce(events) }))
	if err == nil {
		end(events, nil)
		return events.Err()
	}
	end(events, AsError(err))
	return err
}

// KeepAlive sends something if the reply is a stream that has sent nothing since
// the last call. Proxies and agents cut a silent one. A stream is never silent for twice
// [generate.KeepAliveEvery].
func (x *Exchange) KeepAlive() error {
	events := x.events
	if events == nil {
		return nil
	}
	if !events.sent {
		events.sendText(events.KeepAlive)
	}
	events.sent = false
	return events.Err()
}

// Send sends data as JSON. The name may be empty.
func (e *Events) Send(name string, data any) {
	piece := &e.encoder.piece
	piece.Reset() // A panic may have left half an event.
	if name != "" {
		piece.WriteString("event: " + name + "\n")
	}
	piece.WriteString("data: ")
	e.encoder.encode(data)
	e.sendText("\n\n")
}

// Done sends OpenAI's last line.
func (e *Events) Done() { e.sendText("data: [DONE]\n\n") }

// Err returns the failure of an earlier send.
func (e *Events) Err() error { return e.encoder.err }

func (e *Events) sendText(text string) {
	e.encoder.piece.WriteString(text)
	e.encoder.flush()
	e.sent = true
}
