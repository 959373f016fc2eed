// Package child is the life of a keeper or a worker process: it reads frames from
// the front, does what they ask on a back end, and answers.
//
// A child ends when its socket closes, even if it is stuck waiting for a dead
// peer. Any error or panic becomes one Failure frame.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// cleanupGrace is how long a child whose front has gone may take to release its
// memory in good order. The kernel releases it anyway when the process exits.
const cleanupGrace = 200 * time.Millisecond

// link is a child's side of its socket.
type link struct {
	conn *messages.Conn
	// ctx ends when the child must, with the reason as its cause.
	ctx    context.Context
	stop   context.CancelCauseFunc
	frames chan received
}

type received struct {
	frame messages.Frame
	files []*os.File
}

// Serve runs a keeper or a worker, as the first frame says. It returns nil once
// the front has gone, or an error that it has already reported to the front.
func Serve(backend ops.Backend, conn *messages.Conn) error {
	l := &link{conn: conn, frames: make(chan received)}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	finished := make(chan struct{})
	go l.read()
	go func() {
		defer close(finished)
		runtime.LockOSThread()
		l.stop(guarded(func() error { return l.serve(backend) }))
	}()
	<-l.ctx.Done()
	cause := context.Cause(l.ctx)
	if errors.Is(cause, io.EOF) {
		cause = nil
	} else {
		l.send(failureOf(cause))
	}
	select {
	case <-finished:
	case <-time.After(cleanupGrace):
	}
	return errors.Join(cause, conn.Close())
}

func (l *link) serve(backend ops.Backend) error {
	first := l.next()
	switch start := first.frame.(type) {
	case *messages.StartKeeper:
		if err := checkBuild(start.Setup); err != nil {
			return err
		}
		return runKeeper(l, backend, start, first.files)
	case *messages.StartWorker:
		if err := checkBuild(start.Setup); err != nil {
			return err
		}
		return runWorker(l, backend, start, first.files)
	}
	return l.unexpected(first.frame)
}

func (l *link) read() {
	for {
		frame, files, err := l.conn.Receive()
		if err != nil {
			l.stop(err)
			return
		}
		select {
		case l.frames <- received{frame, files}:
		case <-l.ctx.Done():
			return
		}
	}
}

// next waits for a frame. It returns none once the child must end.
func (l *link) next() received {
	select {
	case r := <-l.frames:
		return r
	case <-l.ctx.Done():
		return received{}
	}
}

// poll is next, but stays awake for a while first.
func (l *link) poll(patience time.Duration) received {
	for began := time.Now(); time.Since(began) < patience; {
		select {
		case r := <-l.frames:
			return r
		default:
		}
	}
	return l.next()
}

// unexpected returns why a child that got frame must end.
func (l *link) unexpected(frame messages.Frame) error {
	if frame == nil {
		return context.Cause(l.ctx)
	}
	return fmt.Errorf("the front sent a %T out of turn; troupe and troupe-cuda must be of one version", frame)
}

// send ends the child if the front cannot be reached.
func (l *link) send(frame messages.Frame, files ...*os.File) {
	if err := l.conn.Send(frame, files...); err != nil {
		l.stop(errors.Join(io.EOF, err))
	}
}

// progress is what a starting child repeats to the front.
type progress struct {
	// stage holds a string. The front gives each stage a deadline of its own.
	stage atomic.Value
	// done and total count the bytes of weights.
	done, total atomic.Int64
}

// enter begins the stage of doing something, such as "loading the weights".
func (p *progress) enter(stage string) { p.stage.Store(stage) }

func (p *progress) frame() *messages.Progress {
	stage, _ := p.stage.Load().(string)
	return &messages.Progress{Stage: stage, DoneBytes: p.done.Load(), TotalBytes: p.total.Load()}
}

// starting runs start, and meanwhile tells the front how far it has come.
func (l *link) starting(start func(*progress) error) error {
	var p progress
	started, quiet := make(chan struct{}), make(chan struct{})
	defer func() {
		close(started)
		<-quiet
	}()
	go func() {
		defer close(quiet)
		beat := time.Tick(messages.HeartbeatEvery / 2)
		for last := false; !last; {
			select {
			case <-beat:
			case <-started:
				last = true
			}
			l.send(p.frame())
		}
	}()
	return start(&p)
}

// guarded turns a panic, or a fault in mapped memory, into an error that names
// where it happened.
func guarded(work func() error) (err error) {
	debug.SetPanicOnFault(true)
	defer func() {
		if cause := recover(); cause != nil {
			// A step that stops halfway may have written anywhere in the pool.
			err = &ops.Fault{Cause: fmt.Sprintf("internal error in %s: %v", panicSite(), cause), Damage: messages.DamageDevice}
		}
	}()
	return work()
}

// panicSite names the function that panicked. It serves a deferred function.
func panicSite() string {
	var callers [16]uintptr
	const ownFrames = 3
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s, line %d", frame.Function, frame.Line)
		}
	}
}

func failureOf(err error) *messages.Failure {
	failure := &messages.Failure{Cause: strings.ReplaceAll(err.Error(), "\n", "; "), Permanent: errors.Is(err, errChanged)}
	if fault, ok := errors.AsType[*ops.Fault](err); ok {
		failure.Damage = fault.Damage
	}
	return failure
}
