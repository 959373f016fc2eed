package server

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/anthropic"
	"troupe/http/internal/api/openai"
	"troupe/http/internal/api/read"
	"troupe/http/internal/api/responses"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/debugpage"
	"troupe/http/internal/generate"
)

// modelHandler answers a request that has a JSON body and needs the model.
type modelHandler func(*generate.Service, *wire.Exchange) error

func newModelRoutes(responsesAPI *responses.API) map[string]modelHandler {
	return map[string]modelHandler{
		"/v1/chat/completions":        openai.Chat,
		"/v1/chat/completions/render": openai.RenderChat,
		"/v1/completions":             openai.Completion,
		"/v1/completions/render":      openai.RenderCompletion,
		"/tokenize":                   openai.Tokenize,
		"/detokenize":                 openai.Detokenize,
		"/v1/responses":               responsesAPI.Create,
		"/v1/messages":                anthropic.Create,
		"/v1/messages/count_tokens":   anthropic.CountTokens,
	}
}

var errLoading = wire.Errorf(http.StatusServiceUnavailable, "", "the model is still loading; try again once /ready answers 200")

func (s *Server) routes() http.Handler {
	e := echo.New()
	e.Pre(s.normalizePath)
	e.Use(s.observe, s.limitStalls, s.cors(), s.authorize(), s.admit)

	for path, handler := range s.modelRoutes {
		e.POST(path, s.withModel(handler))
	}
	e.GET("/v1/responses/:id", s.withResponseID(s.responses.Retrieve))
	e.DELETE("/v1/responses/:id", s.withResponseID(s.responses.Delete))
	e.GET("/v1/responses/:id/input_items", s.withResponseID(s.responses.InputItems))
	e.GET("/v1/models", s.models)
	e.GET("/v1/models/*", s.models)
	e.GET("/tokenizer_info", gated(s.config.TokenizerInfo, "--enable-tokenizer-info-endpoint", s.tokenizerInfo))

	probe := []string{http.MethodGet, http.MethodHead}
	e.Match(probe, "/health", s.probe(Engine.Healthy))
	e.Match(probe, "/ready", s.probe(Engine.Ready))
	e.Match(append(probe, http.MethodPost), "/ping", s.probe(Engine.Healthy))
	e.GET("/version", s.version)
	e.GET("/load", s.serverLoad)
	e.GET("/metrics", echo.WrapHandler(s.config.Monitor.Metrics()))

	e.GET("/debug/state", s.withEngine(state))
	e.GET("/debug/incidents/files", s.listIncidentFiles)
	e.GET("/debug/incidents/files/:name", s.sendIncidentFile)
	e.POST("/debug/fault", gated(s.config.FaultInjection, "--enable-fault-injection", s.withEngine(s.injectFault)))
	e.POST("/reset_prefix_cache", gated(s.config.DevMode, "VLLM_SERVER_DEV_MODE=1", s.withEngine(resetPrefixCache)))
	debugpage.Mount(e, s.config.Monitor)
	return e
}

// normalizePath drops a trailing slash and the root path, which a proxy may or
// may not have dropped already.
func (s *Server) normalizePath(next echo.HandlerFunc) echo.HandlerFunc {
	root := "/" + strings.Trim(s.config.RootPath, "/")
	return func(c echo.Context) error {
		address := c.Request().URL
		path := address.Path
		if rest, ok := strings.CutPrefix(path, root+"/"); ok && !isRoute(c.Echo(), path) {
			path = "/" + rest
		}
		if path != debugpage.Path {
			path = "/" + strings.Trim(path, "/")
		}
		c.Request().URL = &url.URL{Path: path, RawQuery: address.RawQuery}
		return next(c)
	}
}

// isRoute tells a path that a proxy has stripped from one that only looks
// prefixed, as under the root path /v1.
func isRoute(e *echo.Echo, path string) bool {
	c := e.AcquireContext()
	defer e.ReleaseContext(c)
	c.Reset(nil, nil)
	e.Router().Find(http.MethodOptions, path, c)
	return c.Path() != ""
}

func (s *Server) withModel(handle modelHandler) echo.HandlerFunc {
	return func(c echo.Context) error {
		service := s.service.Load()
		if service == nil {
			return errLoading
		}
		s.load.Add(1)
		defer s.load.Add(-1)
		x := exchangeOf(c)
		if len(x.RequestID) > wire.MaxIDBytes {
			return wire.Invalid("", "the X-Request-Id header is over the limit of %d bytes; shorten it", wire.MaxIDBytes)
		}
		var err error
		if x.Engine, err = readPin(c.Request().Header, max(1, s.config.Engines)); err != nil {
			return err
		}
		x.OnWarnings = func(warnings []wire.Warning) {
			s.warnings.report(c.Path(), x.TraceID(), warnings)
		}
		defer x.DiscardBody()
		if err := x.ReadBody(c.Request(), s.bodies); err != nil {
			return x.Outcome(err)
		}
		if err := read.ModelName(service, x.Body); err != nil {
			return err
		}
		x.Writer = c.Response()
		return x.Outcome(handle(service, x))
	}
}

// withResponseID serves a route about one stored response, which has no body.
func (s *Server) withResponseID(handle func(x *wire.Exchange, id string, query url.Values) error) echo.HandlerFunc {
	return func(c echo.Context) error {
		x := exchangeOf(c)
		if err := x.OpenAccount(c.Request(), s.bodies); err != nil {
			return err
		}
		x.Writer = c.Response()
		return x.Outcome(handle(x, c.Param("id"), c.QueryParams()))
	}
}

func (s *Server) models(c echo.Context) error {
	service := s.service.Load()
	if service == nil {
		return errLoading
	}
	list, name := openai.Models(service, s.config.Root, s.started), c.Param("*")
	if name == "" {
		return c.JSON(http.StatusOK, list)
	}
	for _, card := range list.Data {
		if strings.Trim(card.ID, "/") == strings.Trim(name, "/") {
			return c.JSON(http.StatusOK, card)
		}
	}
	return read.UnknownModel(service, name)
}

func (s *Server) tokenizerInfo(c echo.Context) error {
	return c.JSONBlob(http.StatusOK, []byte(openai.TokenizerInfo(s.config.Model).String()))
}
