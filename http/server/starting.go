package server

import (
	"log/slog"
	"net"
	"net/http"
	"sync"

	"troupe/http/internal/api/wire"
)

// AnswerUntilServed answers every request on listener with 503, for the time in which
// there can be no [Server] because the model's files are still being fetched. It stops
// when a server accepts from the listener that it returns, or that one is closed.
func AnswerUntilServed(listener net.Listener, logger *slog.Logger) net.Listener {
	arrivals := make(chan arrival)
	early := newSharedListener(listener.Addr(), arrivals)
	late := &successor{sharedListener: newSharedListener(listener.Addr(), arrivals), early: early, socket: listener}
	go func() {
		for {
			conn, err := listener.Accept()
			select {
			case arrivals <- arrival{conn, err}:
			case <-late.closed:
				if err == nil {
					_ = conn.Close() // Nobody is left to answer it.
				}
				return
			}
		}
	}()

	// Each connection gets one answer, so that none stays with this server.
	refuser := &http.Server{
		Handler:        http.HandlerFunc(refuseAsLoading),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    headerTimeout,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
	refuser.SetKeepAlivesEnabled(false)
	open := newConnections(2 * probeConnections)
	refuser.ConnState = open.track
	go func() { _ = refuser.Serve(limitedListener{early, open}) }() // It ends when early is closed.
	return late
}

func refuseAsLoading(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "1")
	_ = wire.WriteJSON(w, errLoading.Status, wire.Envelope{Error: errLoading}) // The client may have gone.
}

// arrival is the result of one Accept.
type arrival struct {
	// conn is nil if err is not.
	conn net.Conn
	// err is the socket's error.
	err error
}

// sharedListener takes connections from a socket that another listener also takes from.
// Closing it leaves the socket open.
type sharedListener struct {
	// address is the socket's.
	address net.Addr
	// arrivals has the socket's connections.
	arrivals <-chan arrival
	// closed is closed by Close.
	closed chan struct{}
	// closing lets Close be called again.
	closing sync.Once
}

func newSharedListener(address net.Addr, arrivals <-chan arrival) *sharedListener {
	return &sharedListener{address: address, arrivals: arrivals, closed: make(chan struct{})}
}

func (l *sharedListener) Addr() net.Addr { return l.address }

func (l *sharedListener) Accept() (net.Conn, error) {
	select {
	case next := <-l.arrivals:
		return next.conn, next.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *sharedListener) Close() error {
	l.stop()
	return nil
}

func (l *sharedListener) stop() { l.closing.Do(func() { close(l.closed) }) }

// successor is the listener of the real server, which owns the socket.
type successor struct {
	*sharedListener
	// early is the listener of the server that answers 503.
	early *sharedListener
	// socket is what both take from.
	socket net.Listener
}

func (l *successor) Accept() (net.Conn, error) {
	l.early.stop()
	return l.sharedListener.Accept()
}

func (l *successor) Close() error {
	l.early.stop()
	l.stop()
	return l.socket.Close()
}
