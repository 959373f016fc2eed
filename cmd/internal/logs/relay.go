package logs

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"troupe/messages"
	"troupe/tracing/output"
)

// RelayCommand is the subcommand that must lead to [Relay].
const RelayCommand = "relay-stderr"

// relayProcess turns all that is written to descriptor 2 into JSON. The Go runtime writes a
// crash report there and exits, so only another process can do that.
type relayProcess struct {
	// command has been started.
	command *exec.Cmd
	// stderr is the real standard error.
	stderr *os.File
}

// startRelay makes descriptor 2 a pipe to a new relay.
func startRelay() (*relayProcess, error) {
	stderr, err := messages.Hold(os.Stderr)
	if err != nil {
		return nil, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	command := exec.Command("/proc/self/exe")
	command.Args = []string{os.Args[0], RelayCommand}
	command.Stdin = reader
	command.Stderr = stderr
	if err = command.Start(); err == nil {
		err = unix.Dup3(int(writer.Fd()), syscall.Stderr, 0)
	}
	return &relayProcess{command: command, stderr: stderr}, errors.Join(err, reader.Close(), writer.Close())
}

// stop gives descriptor 2 back, which ends the relay's input, and reaps the relay.
func (r *relayProcess) stop() {
	_ = unix.Dup3(int(r.stderr.Fd()), syscall.Stderr, 0) // If it fails, the timer ends the wait.
	timer := time.AfterFunc(closeTimeout, func() { _ = r.command.Process.Kill() })
	defer timer.Stop()
	_ = r.command.Wait() // Its status changes nothing.
}

// Relay is the whole life of the relay process, which ends with the server's.
func Relay() {
	// A signal to the whole group is meant for the server.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT)
	relayAsJSON(os.Stdin, os.Stderr, closeTimeout)
}

// relayAsJSON never stops reading, since a server that cannot write its crash report cannot
// exit. Once the input has ended, it waits at most timeout for out.
func relayAsJSON(printed io.Reader, out io.Writer, timeout time.Duration) {
	l := &Log{asJSON: true}
	l.queue = newQueue(out, &dropped, l.gapNotice)
	logger := l.newLogger(l.queue, slog.LevelWarn)
	ending := output.Read(printed, func(line string) { logger.Warn(output.LineMessage, "line", line) })
	if ending.Report != "" {
		logger.Error("the server crashed", "cause", ending.Cause(), "output", ending.Report)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	l.queue.close(ctx)
}
