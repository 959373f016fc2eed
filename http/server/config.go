package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"troupe/http/internal/generate"
	"troupe/messages"
	"troupe/tracing/report"
)

// Engine is what the server needs of the engine.
type Engine interface {
	// Submit starts one choice. Its errors wrap messages.ErrTooLong,
	// messages.ErrOverloaded or messages.ErrStopping.
	Submit(messages.Request) (messages.Stream, error)
	Healthy() bool
	Ready() bool
	State(context.Context) messages.EngineState
	ResetPrefixCache(context.Context) error
	Inject(context.Context, messages.Fault) error
}

// ModelConfig says how text and images become a model's tokens, and how its
// tokens become a reply.
type ModelConfig = generate.Config

// Model is a model's tokenizer, chat template, parsers and sampling defaults.
type Model = generate.Model

// LoadModel reads and checks all that config names, so that a fault in it is
// known before the weights load.
func LoadModel(config ModelConfig) (*Model, error) { return generate.Load(config) }

// CheckedModel is what [CheckModel] has loaded and noticed.
type CheckedModel = generate.Checked

// CheckModel returns every error that LoadModel could give, joined. With an empty
// Dir, it checks only what needs none of the model's files.
func CheckModel(config ModelConfig) (CheckedModel, error) { return generate.Check(config) }

// Monitor is what the server shows of, and reports to, the tracing side.
type Monitor interface {
	report.Source
	Metrics() http.Handler
	// CountHTTP is told of every HTTP request that has ended. Route is the
	// pattern that matched, or "none".
	CountHTTP(route, method string, status int, took time.Duration)
}

// Config is what a Server needs. Fields are named after their flags.
type Config struct {
	Model *Model
	// ServedNames has at least one name. All are accepted; the first goes in
	// replies.
	ServedNames []string
	// Root is the MODEL argument, as /v1/models shows it.
	Root    string
	Version string

	// Engines is the data-parallel size. Zero means 1.
	Engines int

	// APIKeys, unless empty, guard every route that is not a probe or /metrics.
	APIKeys []string
	// Keys, if set, replaces APIKeys with keys that may change.
	Keys *KeySet
	// MaxConnections bounds the open connections, and is 2 or more. Zero means no bound.
	MaxConnections int

	RootPath string
	CORS     CORS

	ForceIncludeUsage   bool
	PromptTokensDetails bool
	// StreamInterval is the fewest tokens in a chunk other than the first and
	// the last. Zero means 1.
	StreamInterval   int
	RequestIDHeaders bool
	// TokensAsIDs is the default of a request's return_tokens_as_token_ids.
	TokensAsIDs bool
	// TokenizerInfo turns on /tokenizer_info.
	TokenizerInfo bool

	// FaultInjection turns on /debug/fault, and DevMode /reset_prefix_cache.
	FaultInjection, DevMode bool

	// IncidentFiles is nil if there is no state folder.
	IncidentFiles report.IncidentFiles

	Monitor Monitor
	Logger  *slog.Logger
	// AccessLog logs a line for each HTTP request, and LogRequests one with the
	// sizes and sampling values of each generation. Neither holds any text.
	AccessLog, LogRequests bool
	// UnloggedPaths get no line in the access log.
	UnloggedPaths []string
}

// CORS says which pages may call the server. A nil list means ["*"], and
// empty Origins allow no page.
type CORS struct {
	Origins, Methods, Headers []string
	Credentials               bool
}
