package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/panics"
	"troupe/messages"
)

var (
	errDraining    = fmt.Errorf("%w; try again or use another replica", messages.ErrStopping)
	errInterrupted = fmt.Errorf("%w, and its --shutdown-timeout has passed; send the request again", messages.ErrStopping)
)

// admit lets in a request for the model, unless the server is draining or has no
// connection to spare.
func (s *Server) admit(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		ctx := c.Request().Context()
		conn, connected := ctx.Value(connectionKey{}).(net.Conn)
		if !connected || s.modelRoutes[c.Path()] == nil {
			return next(c)
		}
		if err := s.occupy(conn); err != nil {
			c.Response().Header().Set(echo.HeaderConnection, "close")
			return err
		}
		err := next(c)
		if err != nil && s.overdue.Load() {
			s.connections.markCut(conn)
		}
		if _, panicked := errors.AsType[*panics.Panic](err); err != nil && !panicked && errors.Is(context.Cause(ctx), errInterrupted) {
			return errInterrupted
		}
		return err
	}
}

func (s *Server) occupy(conn net.Conn) error {
	s.admission.RLock()
	defer s.admission.RUnlock()
	if s.draining.Load() {
		return errDraining
	}
	if !s.connections.occupy(conn) {
		return wire.Errorf(http.StatusTooManyRequests, "", "%d requests are open, which is all that the server's limit on open "+
			"files allows; try again later, or raise that limit (ulimit -n)", s.connections.maxBusy())
	}
	return nil
}

// Drain fails the probes, refuses new requests for the model, and waits until those
// that have begun are answered to the last byte, or ctx ends. The engine must go on
// taking requests meanwhile, since some may still be arriving.
func (s *Server) Drain(ctx context.Context) {
	s.admission.Lock()
	s.draining.Store(true)
	s.admission.Unlock()
	s.connections.awaitNoneBusy(ctx)
	s.connections.awaitDelivery(ctx)
	s.overdue.Store(true)
}

// Interrupt ends what Drain left, once the engine has ended its streams. It gives those
// the time of grace to reach their clients. Then it fails the requests that are still
// arriving or being prepared, and gives their errors as long again.
//
// It returns how many requests did not finish, and how many of those are still
// waiting for a client to read. Shutdown closes these with no error sent.
func (s *Server) Interrupt(grace time.Duration) (cut, unread int) {
	s.awaitReplies(grace)
	s.interrupt(errInterrupted)
	s.connections.stopReading()
	s.awaitReplies(grace)
	return s.connections.cutTheRest()
}

func (s *Server) awaitReplies(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	s.connections.awaitNoneBusy(ctx)
}
