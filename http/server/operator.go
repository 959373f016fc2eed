package server

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/wire"
	"troupe/messages"
)

// probe answers with a status alone.
func (s *Server) probe(passes func(Engine) bool) echo.HandlerFunc {
	return func(c echo.Context) error {
		if s.service.Load() == nil || s.draining.Load() || !passes(*s.engine.Load()) {
			return c.NoContent(http.StatusServiceUnavailable)
		}
		return c.NoContent(http.StatusOK)
	}
}

func (s *Server) version(c echo.Context) error {
	return c.JSON(http.StatusOK, map[string]string{"version": s.config.Version})
}

func (s *Server) serverLoad(c echo.Context) error {
	return c.JSON(http.StatusOK, map[string]int64{"server_load": s.load.Load()})
}

func (s *Server) withEngine(handle func(echo.Context, Engine) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		engine := s.engine.Load()
		if engine == nil {
			return errLoading
		}
		return handle(c, *engine)
	}
}

// gated returns handler, or one that names the setting that would turn it on.
func gated(on bool, setting string, handler echo.HandlerFunc) echo.HandlerFunc {
	if on {
		return handler
	}
	return func(c echo.Context) error {
		return wire.Errorf(http.StatusNotFound, "", "%s is turned off; start the server with %s", c.Path(), setting)
	}
}

func state(c echo.Context, engine Engine) error {
	return c.JSON(http.StatusOK, engine.State(c.Request().Context()))
}

func resetPrefixCache(c echo.Context, engine Engine) error {
	if err := engine.ResetPrefixCache(c.Request().Context()); err != nil {
		return wire.Errorf(http.StatusServiceUnavailable, "", "the cache was not reset: %v", err)
	}
	return c.NoContent(http.StatusOK)
}

var faultTargets = []string{
	string(messages.FaultRequest), string(messages.FaultScheduler), string(messages.FaultBlockGroup),
	string(messages.FaultTransfer), string(messages.FaultInvariant), string(messages.FaultDevice),
	string(messages.FaultBrokenDevice),
}

func (s *Server) injectFault(c echo.Context, engine Engine) error {
	x := exchangeOf(c)
	defer x.ReleaseBody()
	if err := x.ReadBody(c.Request(), s.bodies); err != nil {
		return err
	}
	body := x.Body
	fault := messages.Fault{
		Target:    messages.FaultTarget(body.Get("target").Required().OneOf(faultTargets...)),
		RequestID: body.Get("request_id").Text(),
	}
	if named := body.Get("engine"); named.Set() {
		fault.Engine = new(named.Int(0, 0, max(1, s.config.Engines)-1))
	}
	if err := body.Err(); err != nil {
		return err
	}
	if err := engine.Inject(c.Request().Context(), fault); errors.Is(err, messages.ErrStopping) {
		return err
	} else if err != nil {
		return wire.Invalid("target", "the fault was not injected: %v", err)
	}
	return c.JSON(http.StatusOK, fault)
}
