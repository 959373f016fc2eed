// Package settings turns the command line and environment of troupe serve into
// the configuration of each part.
//
// Every vLLM flag is in one of three tables: it works, it is ignored with a
// notice because it changes no result, or it is refused by name. Parse refuses
// what can never work, ForDevice what the chosen back end cannot do, and
// ForModel what the model cannot; none of them reads a weight.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"troupe/actors"
	"troupe/cmd/internal/flags"
	"troupe/http/server"
	"troupe/messages"
	"troupe/tracing/monitor"
)

// Settings is all that a server is told. Flags are stored straight into the
// configuration of the part that obeys them.
type Settings struct {
	// Model, Drafter and Tokenizer are each a folder or a hub id. The last two
	// may be empty.
	Model, Drafter, Tokenizer Source
	DownloadDir, HubToken     string
	// ConfigOverrides is --hf-overrides: a JSON object, or empty.
	ConfigOverrides string

	Device Device
	// ContextTokens is --max-model-len, or 0 for the longest that fits.
	ContextTokens   int
	ShutdownTimeout time.Duration

	// DryRun asks for the checks alone.
	DryRun bool
	// KeyFile is --api-key-file, or empty.
	KeyFile string
	// RefreshCertificates reloads the TLS files whenever they change.
	RefreshCertificates bool

	// StateDir is where incidents are kept. It is empty only if there is no home.
	StateDir string

	LogFormat string
	LogLevel  slog.Level
	// StatsEvery is 0 if the statistics line is off.
	StatsEvery             time.Duration
	OTLPEndpoint, KVEvents string
	// StallTime is --stall-threshold.
	StallTime time.Duration
	// SlowTime is --trace-slow-requests, or 0.
	SlowTime time.Duration
	// EveryTransition is --trace-transitions.
	EveryTransition bool

	Listen server.ListenConfig
	Text   server.ModelConfig
	API    server.Config
	Engine actors.Config

	// Notices are lines for the log, each about a setting that was accepted.
	Notices []string

	// lostKeys says how each flag that should hold a key came to hold none.
	lostKeys []string

	// These are folded into the fields above by the three steps.
	kvBlocks, softTokens            int
	offloadGiB                      float64
	offloadBackend, dtype, kvDType  string
	loadFormat, mode, policy        string
	languageOnly, disableStatistics bool
	// parallel has the counts of engines and ranks.
	parallel parallelism
	// connector is the host tier that --kv-transfer-config asks for.
	connector connectorSize
	// cpuKVGiB is VLLM_CPU_KVCACHE_SPACE.
	cpuKVGiB float64
	// deterministicIsGiven keeps VLLM_BATCH_INVARIANT from overriding a flag.
	deterministicIsGiven bool
}

// Source names a model's files.
type Source struct {
	Name, Revision string
}

// Device names a back end.
type Device string

// The back ends, and the setting that leaves the choice to troupe.
const (
	Auto Device = "auto"
	CPU  Device = "cpu"
	CUDA Device = "cuda"
)

func defaults() *Settings {
	return &Settings{
		Device: Auto, LogFormat: "text", StatsEvery: 10 * time.Second, StallTime: monitor.DefaultStallTime,
		Listen: server.ListenConfig{Port: 8000},
		Text:   server.ModelConfig{GenerationConfig: "auto", ContentFormat: "auto", MaxLogprobs: 20, MaxImages: 999},
		API:    server.Config{AccessLog: true, StreamInterval: 1},
		Engine: actors.Config{
			Setup:         messages.Setup{AsyncScheduling: true},
			PrefixCaching: true, WorkerTimeout: 20 * time.Second, MaxRestarts: 10, MaxQueuedRequests: 4096, MaxQueuedBytes: 256 << 20,
		},
		parallel:       parallelism{engines: 1},
		offloadBackend: "native", dtype: "auto", kvDType: "auto", loadFormat: "auto", mode: "balanced", policy: "fcfs",
	}
}

// Groups describes the flags, for help and documentation.
func Groups() []flags.Group { return defaults().command().Groups }

// Environment looks up a variable, as [os.LookupEnv] does.
type Environment func(name string) (value string, isSet bool)

// Parse reads the arguments after the subcommand, and the environment. A command
// other than serve may have more flags. It returns flags.ErrHelp if help was asked
// for. Any other error joins every mistake, and comes with the settings that remain,
// so that a dry run can go on to the files.
func Parse(args []string, environment Environment, more ...flags.Group) (s *Settings, err error) {
	s = defaults()
	command := s.command()
	command.Groups = append(command.Groups, more...)
	s.Notices, err = command.Parse(args)
	if errors.Is(err, flags.ErrHelp) {
		return nil, err
	}
	// The model may be among the words after an unknown flag, or in a file that could not be read.
	_, fileIsUnread := errors.AsType[flags.ConfigFileError](err)
	if s.Model.Name == "" && !errors.Is(err, flags.ErrUnknown) && !fileIsUnread {
		err = errors.Join(err, errors.New("name a model folder or a hub id right after the command, "+
			"as in: troupe serve HuggingFaceTB/SmolLM2-135M-Instruct"))
	}
	err = errors.Join(err, s.readEnvironment(environment), s.resolveKeys(environment),
		s.checkOneMachine(), s.resolveRanks(), s.resolveOffload(), s.resolveWeights(), s.resolveAPI())
	s.resolveBatch()
	s.resolveStateDir(environment)
	return s, err
}

// Setup returns what the keepers and workers are told.
func (s *Settings) Setup() *messages.Setup { return &s.Engine.Setup }

func (s *Settings) notef(format string, args ...any) {
	s.Notices = append(s.Notices, fmt.Sprintf(format, args...))
}
