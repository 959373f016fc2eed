package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"troupe/http/internal/api/responses"
	"troupe/http/internal/budget"
	"troupe/http/internal/generate"
)

// Limits on a connection. docs/api.md lists them.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout outlasts the usual load balancer's, so that it closes first.
	idleTimeout = 120 * time.Second
	// stallTimeout is how long a body or a reply may make no progress.
	stallTimeout = 60 * time.Second
	// closingTime is how long a request gets to notice that its connection was closed.
	closingTime = time.Second
)

// Server answers HTTP requests. Its methods may be called from any goroutine.
type Server struct {
	config  Config
	http    *http.Server
	started time.Time
	stall   time.Duration
	bodies  *budget.Budget

	// modelRoutes has the handler of each route that needs the model, by path.
	modelRoutes map[string]modelHandler
	// responses has the stored responses.
	responses *responses.API
	// warnings logs the parts of requests that are left out.
	warnings *warningLog

	// engine is nil until Attach, and service until Open.
	engine  atomic.Pointer[Engine]
	service atomic.Pointer[generate.Service]
	// load counts the requests in the model's routes.
	load atomic.Int64

	// connections has every open connection.
	connections *connections
	// admission is held to set draining, so that Drain sees each request that got in.
	admission sync.RWMutex
	// draining is set when Drain begins, and overdue when it ends.
	draining, overdue atomic.Bool
	// interrupt ends the context of every request.
	interrupt context.CancelCauseFunc
}

// New returns a server that has no engine yet.
func New(config Config) *Server {
	s := &Server{config: config, started: time.Now(), stall: stallTimeout, bodies: config.Model.Budget()}
	s.responses = responses.New(s.bodies.Limits().StoreBytes)
	s.modelRoutes = newModelRoutes(s.responses)
	s.warnings = newWarningLog(config.Logger)
	s.connections = newConnections(cmp.Or(config.MaxConnections, math.MaxInt))
	requests, interrupt := context.WithCancelCause(context.Background())
	s.interrupt = interrupt
	s.http = &http.Server{
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       withConnection,
		ConnState:         s.connections.track,
		Handler:           s.routes(),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	return s
}

// Serve accepts connections until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(limitedListener{listener, s.connections}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Attach lets the debug routes see an engine that may still be loading.
func (s *Server) Attach(engine Engine) { s.engine.Store(&engine) }

// Open starts to serve the model, whose context holds contextTokens. It must
// follow Attach.
func (s *Server) Open(contextTokens int) {
	service := &generate.Service{
		Model:            s.config.Model,
		Submit:           asReplyEngine(*s.engine.Load()).SubmitAll,
		ContextTokens:    contextTokens,
		Names:            s.config.ServedNames,
		Fingerprint:      "troupe-" + s.config.Version,
		ForceUsage:       s.config.ForceIncludeUsage,
		ShowCachedTokens: s.config.PromptTokensDetails,
		StreamInterval:   s.config.StreamInterval,
		TokensAsIDs:      s.config.TokensAsIDs,
	}
	if s.config.LogRequests {
		service.RequestLog = s.config.Logger
	}
	s.service.Store(service)
}

// Shutdown stops listening and waits for the replies in progress. If ctx ends
// first, it closes their connections, and gives them a moment to write their log lines.
func (s *Server) Shutdown(ctx context.Context) error {
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	err := s.http.Close()
	s.awaitReplies(closingTime)
	return err
}
