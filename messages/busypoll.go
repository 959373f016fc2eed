package messages

import (
	"errors"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
)

const (
	// PollMargin is how long before and after a frame is due a reader polls for it.
	// It covers a timer that fires a millisecond late, and steps that vary as much.
	PollMargin = 2 * time.Millisecond
	// longestPolledInterval is the longest gap between frames in which a wake-up matters.
	longestPolledInterval = 100 * time.Millisecond
)

// busyPoller expects each frame after the same interval as the last one.
type busyPoller struct {
	// last is when the last frame arrived.
	last time.Time
	// interval is the time between the last two frames.
	interval time.Duration
}

// BusyPoll makes [Conn.Receive] poll the socket around the time that the next frame is
// due, while frames come at short intervals. Waking a sleeping thread takes some
// 0.1 ms, during which a GPU between two steps is idle. Polling takes a core for up
// to twice [PollMargin] a frame. Any goroutine may call BusyPoll.
func (c *Conn) BusyPoll() { c.polls.Store(true) }

// Anticipate is another name for [Conn.BusyPoll].
func (c *Conn) Anticipate() { c.BusyPoll() }

// arrived notes that a frame has begun to arrive.
func (p *busyPoller) arrived() {
	now := time.Now()
	p.interval = now.Sub(p.last)
	p.last = now
}

// await returns once the socket is readable, or once the frame is overdue. The
// read that follows reports any failure.
func (p *busyPoller) await(socket *net.UnixConn) {
	raw, err := socket.SyscallConn()
	if err != nil || p.interval > longestPolledInterval {
		return
	}
	due := p.last.Add(p.interval)
	_ = socket.SetReadDeadline(due.Add(-PollMargin))
	err = raw.Read(readable)
	_ = socket.SetReadDeadline(time.Time{})
	arrived := !errors.Is(err, os.ErrDeadlineExceeded)
	for !arrived && time.Since(due) < PollMargin {
		runtime.Gosched()
		if raw.Control(func(descriptor uintptr) { arrived = readable(descriptor) }) != nil {
			return
		}
	}
}

// readable reports whether a read would return at once, with data or without.
func readable(descriptor uintptr) bool {
	var first [1]byte
	_, _, err := syscall.Recvfrom(int(descriptor), first[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return !errors.Is(err, syscall.EAGAIN)
}
