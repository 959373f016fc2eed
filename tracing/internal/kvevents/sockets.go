package kvevents

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

const (
	handshakeTimeout = 5 * time.Second
	retryEvery       = 250 * time.Millisecond
)

// sockets gives each peer a goroutine. zmq4's own sockets serve all their peers
// from one, so a single peer that stalls would silence the rest.
type sockets struct {
	// logger takes each address, and what goes wrong with it.
	logger *slog.Logger
	// ctx ends every connection.
	ctx context.Context
	// cancel ends [sockets.ctx].
	cancel context.CancelFunc
	// running counts the goroutines.
	running sync.WaitGroup
}

// session serves one peer until it returns. The connection closes with ctx.
type session func(ctx context.Context, peer *zmq4.Conn)

func newSockets(logger *slog.Logger) *sockets {
	ctx, cancel := context.WithCancel(context.Background())
	return &sockets{logger: logger, ctx: ctx, cancel: cancel}
}

func (s *sockets) close() {
	s.cancel()
	s.running.Wait()
}

// listen calls accepted as each peer connects, before its handshake.
func (s *sockets) listen(at endpoint, kind zmq4.SocketType, accepted func() session) error {
	removeStaleSocket(at)
	listener, err := net.Listen(at.network, at.address)
	if err != nil {
		return fmt.Errorf("%w; choose another endpoint", err)
	}
	s.logger.Info("Serving KV events", "socket", kind, "address", listener.Addr().String())
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	s.running.Go(func() {
		for s.ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				s.pause()
				continue
			}
			serve := accepted()
			s.running.Go(func() { s.servePeer(conn, kind, serve) })
		}
	})
	return nil
}

// removeStaleSocket removes the socket file that a killed server left.
func removeStaleSocket(at endpoint) {
	if info, err := os.Lstat(at.address); at.network != "unix" || err != nil || info.Mode()&fs.ModeSocket == 0 {
		return
	}
	conn, err := net.Dial(at.network, at.address)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		// If this fails, listening does too, and says why.
		_ = os.Remove(at.address)
	}
}

// dial connects, and connects again whenever it must.
func (s *sockets) dial(to endpoint, kind zmq4.SocketType, serve session) {
	s.logger.Info("Sending KV events", "socket", kind, "address", to.address)
	s.running.Go(func() {
		dialer := net.Dialer{Timeout: handshakeTimeout}
		warned := false
		for s.ctx.Err() == nil {
			conn, err := dialer.DialContext(s.ctx, to.network, to.address)
			if err == nil {
				s.servePeer(conn, kind, serve)
			} else if !warned && s.ctx.Err() == nil {
				s.logger.Warn("Cannot reach the subscriber of KV events, and will keep trying. To listen instead, "+
					"use the endpoint tcp://*:PORT", "error", err)
			}
			warned = err != nil
			s.pause()
		}
	})
}

func (s *sockets) pause() {
	select {
	case <-time.After(retryEvery):
	case <-s.ctx.Done():
	}
}

func (s *sockets) servePeer(conn net.Conn, kind zmq4.SocketType, serve session) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	impatience := time.AfterFunc(handshakeTimeout, cancel)
	defer impatience.Stop()
	err := guard(func() error {
		peer, err := zmq4.Open(bound(conn), null.Security(), kind, nil, false, nil)
		if err == nil && impatience.Stop() {
			serve(ctx, peer)
		}
		return err
	})
	if err != nil {
		s.logger.Debug("Dropped a peer of the KV events socket", "error", err)
	}
}

// guard turns a panic into an error: zmq4 panics on some malformed frames.
func guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed frame: %v", cause)
		}
	}()
	return read()
}
