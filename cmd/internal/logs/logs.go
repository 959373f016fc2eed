// Package logs owns the process's standard error, so that a reader who stops
// reading it holds up nothing.
//
// Lines wait in a queue of 1 MiB. Past that they are dropped and counted, and when
// the reader returns, one line says how many were lost at that place. [Open] also
// replaces [os.Stderr] with a pipe that leads to the queue, which covers any
// library that prints. A crash report of the Go runtime still goes to descriptor 2. In a
// JSON log that is a pipe to a small process, which makes one entry of the report.
package logs

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"troupe/tracing/output"
)

const (
	// closeTimeout is how long an exit waits for the reader.
	closeTimeout = 2 * time.Second
	// maxLineBytes is where a long line is split.
	maxLineBytes = 64 << 10
)

// dropped is one count for the process, as there is one standard error.
var dropped atomic.Int64

// Dropped returns how many lines have been lost.
func Dropped() int64 { return dropped.Load() }

// Log is the open log.
type Log struct {
	// Logger writes to the log.
	Logger *slog.Logger

	// asJSON makes each line a JSON object.
	asJSON bool
	// queue holds the lines that the real standard error has not taken.
	queue *queue
	// pipe is the end that stands in for standard error.
	pipe *os.File
	// relayed is closed when the pipe has been read to its end.
	relayed chan struct{}
	// crashes is nil in a text log.
	crashes *relayProcess
}

// Open takes over standard error. It must come before any goroutine that prints.
func Open(asJSON bool, level slog.Level) (*Log, error) {
	printed, pipe, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("open the log: %w", err)
	}
	l := &Log{asJSON: asJSON, pipe: pipe, relayed: make(chan struct{})}
	stderr := os.Stderr
	if asJSON {
		if l.crashes, err = startRelay(); err != nil {
			return nil, fmt.Errorf("open the log: %w", err)
		}
		stderr = l.crashes.stderr
	}
	l.queue = newQueue(stderr, &dropped, l.gapNotice)
	l.Logger = l.newLogger(l.queue, level)
	os.Stderr = pipe
	go l.relay(printed)
	return l, nil
}

func (l *Log) newLogger(out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if l.asJSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func (l *Log) gapNotice(lines int64) []byte {
	var line bytes.Buffer
	l.newLogger(&line, slog.LevelWarn).Warn("log lines were dropped here, because standard error was not being read", "lines", lines)
	return line.Bytes()
}

// relay queues each line that comes through the pipe: as it is in a text log, and
// as a record in a JSON log.
func (l *Log) relay(printed io.Reader) {
	defer close(l.relayed)
	records := l.newLogger(l.queue, slog.LevelWarn)
	reader := bufio.NewReaderSize(printed, maxLineBytes)
	for {
		line, _, err := reader.ReadLine()
		if err != nil {
			return
		}
		if l.asJSON {
			records.Warn(output.LineMessage, "line", string(line))
		} else {
			l.print(string(line))
		}
	}
}

func (l *Log) print(line string) {
	_, _ = fmt.Fprintln(l.queue, line) // The queue never fails.
}

// Close ends the log with a line for each failure, after all that was printed.
// It does not wait long for a reader who has stopped.
func (l *Log) Close(failures []error) {
	_ = l.pipe.Close() // Nothing is buffered in it.
	<-l.relayed
	if l.crashes != nil {
		l.crashes.stop()
	}
	for _, failure := range failures {
		if l.asJSON {
			l.Logger.Error(failure.Error())
		} else {
			l.print("troupe: " + failure.Error())
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	l.queue.close(ctx)
}
