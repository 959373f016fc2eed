package wire

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"troupe/http/internal/budget"
	"troupe/http/internal/generate"
	"troupe/messages"
)

// MaxIDBytes bounds a request id that the client chooses.
const MaxIDBytes = 256

// Exchange is one HTTP request and the means to answer it. It is a [generate.Caller].
type Exchange struct {
	// Context ends when the client leaves or the handler returns.
	Context context.Context
	// Body is nil before ReadBody and after ReleaseBody.
	Body    *Field
	Arrived time.Time
	Trace   messages.TraceContext
	// Route is the pattern that the request's path matched, or "none".
	Route string
	// RequestID is the X-Request-Id header, or empty.
	RequestID string
	// AnsweredID is the X-Request-Id header of the reply, or empty.
	AnsweredID string
	// Engine is the X-data-parallel-rank header, or nil.
	Engine *int
	Writer http.ResponseWriter
	// OnWarnings, if set, is told what the request will not get, when its body is released.
	OnWarnings func([]Warning)

	// budget is nil before ReadBody.
	budget *budget.Budget
	// turn has a core and workBytes from ReadBody to ReleaseBody, or is nil.
	turn      *budget.Turn
	workBytes int
	// treeBytes is the part of workBytes that the parsed body may take.
	treeBytes int
	// events is nil unless the reply is a stream.
	events *Events
	// replyID is empty until [Exchange.ReplyID].
	replyID string
	// run is nil until the engine has taken the request.
	run *generate.Run
}

// Started keeps the run for [Exchange.Summary].
func (x *Exchange) Started(run *generate.Run) { x.run = run }

// Summary returns what has been generated. It is zero if the engine never took the request.
func (x *Exchange) Summary() generate.Summary {
	if x.run == nil {
		return generate.Summary{}
	}
	return x.run.Summary()
}

// TraceID returns the id of the request's trace, in hexadecimal.
func (x *Exchange) TraceID() string { return hex.EncodeToString(x.Trace.TraceID[:]) }

// ID names the request in the log: by its reply's id or, if it got no further, by what
// its client knows of it.
func (x *Exchange) ID() string {
	return cmp.Or(x.replyID, x.RequestID[:min(len(x.RequestID), MaxIDBytes)], x.AnsweredID, x.TraceID())
}

// Origin returns the request's lifetime and trace.
func (x *Exchange) Origin() generate.Origin {
	return generate.Origin{Context: x.Context, Arrived: x.Arrived, Route: x.Route, Trace: x.Trace, Engine: x.Engine}
}

// BodyErr returns the first mistake that reading the body found, or nil.
func (x *Exchange) BodyErr() error { return x.Body.Err() }

// Working returns the context for work on the handler's own goroutine. Until
// [Exchange.ReleaseBody], it has the request's turn.
func (x *Exchange) Working() context.Context {
	if x.turn == nil {
		return x.Context
	}
	return x.turn.Context()
}

// ReplyID returns prefix and the client's request id, or a random one.
func (x *Exchange) ReplyID(prefix string) string {
	x.replyID = prefix + cmp.Or(x.RequestID, x.Body.Get("request_id").ShortText(MaxIDBytes), x.AnsweredID, NewID(""))
	return x.replyID
}

// NewID returns prefix and 16 random hex digits.
func NewID(prefix string) string { return fmt.Sprintf("%s%016x", prefix, rand.Uint64()) }

// Reply releases the body and sends a whole reply.
func (x *Exchange) Reply(body any) error {
	x.ReleaseBody()
	return writeJSON(x.Context, x.Writer, http.StatusOK, body)
}

// WriteJSON sends a short body with the given status.
func WriteJSON(w http.ResponseWriter, status int, body any) error {
	return writeJSON(context.Background(), w, status, body)
}

// writeJSON gives a Content-Length only to a body that is one piece.
func writeJSON(ctx context.Context, w http.ResponseWriter, status int, body any) error {
	started := false
	e := newEncoder(ctx, func(piece []byte) error {
		if !started {
			started = true
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
		}
		_, err := w.Write(piece)
		return err
	})
	e.encode(body)
	if !started {
		w.Header().Set("Content-Length", strconv.Itoa(e.piece.Len()))
	}
	e.flush()
	abortIfCut(w, e.err)
	return e.err
}

// abortIfCut breaks the connection of a reply that failed part way. Otherwise net/http
// would end it like a whole one, and its client would see no error.
func abortIfCut(w http.ResponseWriter, failure error) {
	if failure != nil {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now()) // It fails only if the connection has closed.
	}
}

// ErrClientGone means that the client has left or stopped reading.
var ErrClientGone = errors.New("the client has gone")

func gone(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrClientGone, err)
}

// Outcome returns what a handler's error amounts to. Work that was stopped by the
// end of the context has lost its client, unless a shutdown ended it.
func (x *Exchange) Outcome(err error) error {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrClientGone) {
		return err
	}
	if cause := context.Cause(x.Context); errors.Is(cause, messages.ErrStopping) {
		return cause
	}
	return gone(err)
}
