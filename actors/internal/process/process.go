// Package process runs a keeper or worker process and carries its frames.
//
// Nothing here blocks its caller, even on a stopped child. Children die with
// the front, and are in a process group of their own so that a terminal's
// Ctrl-C reaches only the front.
//
// What a child prints goes to the log line by line, and its crash report as one entry.
//
// A launch needs nothing that can go missing while the server runs: the program and
// the model's files are already open ([messages.Held]), and descriptors are set aside.
package process

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing/output"
)

// backlog bounds unwritten frames. A child has at most two steps, one ping, and a
// copy for each running request, so only a hung one comes near it.
const backlog = 1 << 14

// outputTimeout is how long a reaped child's output may take to end.
const outputTimeout = time.Second

// Process is one child.
type Process struct {
	// command has been started.
	command *exec.Cmd
	// conn is the front's end of the socket.
	conn *messages.Conn
	// printed is the front's end of the child's standard output and standard error.
	printed *os.File
	// frames are still to be written.
	frames chan messages.Frame
	// reserve is the launcher's.
	reserve *reserve
	// expectsFiles is true until a keeper has sent the descriptors of its memory.
	expectsFiles bool
}

// Hooks tie a process to its actor.
type Hooks struct {
	// Report gets Launched, any number of Received, and Exited, in that order.
	Report func(mail.Message)
	// Keep takes the descriptors that the child sends. They are its to close.
	Keep func([]*os.File)
	// Reaped runs just before Exited is reported.
	Reaped func()
	// Logger gets what the child prints, and a keeper's warning that its host tier has stopped short.
	Logger *slog.Logger
}

// Write queues a frame.
func (p *Process) Write(frame messages.Frame) {
	select {
	case p.frames <- frame:
	default:
		p.Kill()
	}
}

// Kill sends SIGKILL. It fails only if the child is already gone.
func (p *Process) Kill() { _ = p.command.Process.Kill() }

func (p *Process) write(first messages.Frame, loan Loan, gone <-chan struct{}) {
	err := p.conn.Send(first, loan.Files...)
	loan.Return()
	for err == nil {
		select {
		case frame := <-p.frames:
			err = p.conn.Send(frame)
		case <-gone:
			return
		}
	}
	// What the child wrote before this is still read.
	p.Kill()
}

// receive makes room for descriptors if the frame may bring some.
func (p *Process) receive() (frame messages.Frame, files []*os.File, err error) {
	if !p.expectsFiles {
		return p.conn.Receive()
	}
	p.conn.Await()
	p.reserve.use(regionDescriptors, func() { frame, files, err = p.conn.Receive() })
	p.expectsFiles = len(files) == 0
	return frame, files, err
}

// relay reports the child's frames until one cannot be read.
func (p *Process) relay(hooks Hooks) error {
	for {
		frame, files, err := p.receive()
		if err != nil {
			return err
		}
		if len(files) > 0 {
			hooks.Keep(files)
		}
		if ready, ok := frame.(*messages.WorkerReady); ok && ready.Polls {
			p.conn.BusyPoll()
		}
		if host, ok := frame.(*messages.HostReady); ok && host.Shortfall != "" {
			hooks.Logger.Warn(host.Shortfall)
		}
		hooks.Report(mail.Received{Frame: frame})
	}
}

func (p *Process) read(hooks Hooks, gone chan<- struct{}) {
	hooks.Logger = hooks.Logger.With("pid", p.command.Process.Pid)
	endings := make(chan output.Ending, 1)
	go func() {
		endings <- output.Read(p.printed, func(line string) { hooks.Logger.Warn(output.LineMessage, "line", line) })
	}()

	unreadable := p.relay(hooks)
	p.Kill()
	_ = p.command.Wait() // The status is read from ProcessState.
	// The deadline matters only if the child has left a process behind that has the pipe.
	_ = p.printed.SetReadDeadline(time.Now().Add(outputTimeout))
	ending := <-endings
	if ending.Report != "" {
		hooks.Logger.Error("a child crashed", "cause", ending.Cause(), "output", ending.Report)
	}

	close(gone)
	p.reserve.use(0, func() {
		_ = p.conn.Close() // Nothing is left to lose.
		_ = p.printed.Close()
		hooks.Reaped()
	})
	hooks.Report(mail.Exited{Status: whyEnded(p.command.ProcessState, unreadable, ending), Output: ending.String()})
}

// whyEnded prefers the child's own words: the Go runtime exits with 2 after any signal or panic.
func whyEnded(state *os.ProcessState, unreadable error, ending output.Ending) string {
	switch {
	case ending.Report != "":
		return ending.Cause()
	case !errors.Is(unreadable, io.EOF):
		return "killed for a frame that could not be read: " + unreadable.Error()
	case state.ExitCode() > 0 && ending.LastLine() != "":
		return fmt.Sprintf("%s, after printing %q", state, ending.LastLine())
	}
	return state.String()
}
