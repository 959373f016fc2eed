// Package bench is troupe bench serve: a load generator for any OpenAI server,
// with the flags and figures of vllm bench serve.
//
// Prompts are random words, cut to their exact length by the server's own
// /tokenize. They differ from run to run unless --seed is given, so that a second
// run does not measure the prefix cache.
package bench

import (
	"cmp"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"troupe/cmd/internal/client"
	"troupe/cmd/internal/flags"
)

// Options is one benchmark.
type Options struct {
	backend, baseURL, host, endpoint, model, servedName string
	port                                                int
	readyTimeout                                        time.Duration

	prompts, warmups, concurrency           int
	inputTokens, outputTokens, prefixTokens int
	rangeRatio, rate                        float64
	temperature                             *float64
	seed                                    uint64
	// extraBody is a JSON object of fields for every request, or empty.
	extraBody string

	percentiles           []float64
	save                  bool
	resultDir, resultFile string
}

// Defaults returns the options of vllm bench serve, with a fresh seed.
func Defaults() *Options {
	return &Options{
		backend: "openai", host: "127.0.0.1", port: 8000, prompts: 1000, inputTokens: 1024, outputTokens: 128,
		rate: math.Inf(1), percentiles: []float64{99}, seed: rand.Uint64N(math.MaxInt32),
	}
}

// Command describes the flags, which are stored in o.
func (o *Options) Command() flags.Command {
	const most = 1 << 24
	return flags.Command{
		Usage: "Usage: troupe bench serve [flags]\n\nSends random prompts to an OpenAI server. OPENAI_API_KEY is its key.",
		Groups: []flags.Group{{Title: "Server", Flags: []flags.Flag{
			{Name: "backend", Arg: "NAME", Value: flags.Choice(&o.backend, "openai", "vllm", "openai-chat"), Help: "openai for completions, or openai-chat"},
			{Name: "base-url", Arg: "URL", Value: flags.Text(&o.baseURL), Help: "The server, instead of --host and --port"},
			{Name: "host", Arg: "HOST", Value: flags.Text(&o.host), Help: "Its host"},
			{Name: "port", Arg: "N", Value: flags.Int(&o.port, 1, math.MaxUint16), Help: "Its port"},
			{Name: "endpoint", Arg: "PATH", Value: flags.Text(&o.endpoint), Help: "The route, if not the back end's usual one"},
			{Name: "model", Arg: "NAME", Value: flags.Text(&o.model), Help: "The model, if not the first of /v1/models"},
			{Name: "served-model-name", Arg: "NAME", Value: flags.Text(&o.servedName), Help: "Its name in requests, if that differs"},
			{Name: "ready-check-timeout-sec", Arg: "SECONDS", Value: flags.Seconds(&o.readyTimeout, 0), Help: "Wait this long for the server to answer"},
		}}, {Title: "Load", Flags: []flags.Flag{
			{Name: "num-prompts", Arg: "N", Value: flags.Int(&o.prompts, 1, most), Help: "Requests to send"},
			{Name: "random-input-len", Short: "input-len", Arg: "N", Value: flags.Int(&o.inputTokens, 1, most), Help: "Tokens in a prompt"},
			{Name: "random-output-len", Short: "output-len", Arg: "N", Value: flags.Int(&o.outputTokens, 1, most), Help: "Tokens in an answer"},
			{Name: "random-prefix-len", Arg: "N", Value: flags.Int(&o.prefixTokens, 0, most), Help: "Shared tokens before each prompt"},
			{Name: "random-range-ratio", Arg: "SHARE", Value: flags.Float(&o.rangeRatio, 0, 0.999), Help: "Vary both lengths by up to this share"},
			{Name: "request-rate", Arg: "N", Value: flags.Float(&o.rate, 1e-6, math.Inf(1)), Help: "Poisson arrivals a second"},
			{Name: "max-concurrency", Arg: "N", Value: flags.Int(&o.concurrency, 1, most), Help: "Most requests in flight"},
			{Name: "num-warmups", Arg: "N", Value: flags.Int(&o.warmups, 0, most), Help: "Requests to send first, unmeasured"},
			{Name: "temperature", Arg: "T", Value: flags.Custom(flags.One, o.setTemperature), Help: "Instead of the server's default"},
			{Name: "extra-body", Arg: "JSON", Value: flags.JSON(&o.extraBody), Help: "More fields for every request, such as response_format"},
			{Name: "seed", Arg: "N", Value: flags.Custom(flags.One, o.setSeed), Help: "Send the same prompts as another run"},
		}}, {Title: "Report", Flags: []flags.Flag{
			{Name: "metric-percentiles", Arg: "P,P", Value: flags.Custom(flags.Many, o.setPercentiles), Help: "Percentiles to report (default 99)"},
			{Name: "save-result", Value: flags.Bool(&o.save), Help: "Write the figures as JSON"},
			{Name: "result-dir", Arg: "DIR", Value: flags.Text(&o.resultDir), Help: "Where to write them"},
			{Name: "result-filename", Arg: "FILE", Value: flags.Text(&o.resultFile), Help: "Under what name"},
		}}, {Flags: []flags.Flag{
			{Name: "dataset-name", Value: flags.Choice(new(string), "random")},
			{Name: "ignore-eos", Value: flags.Ignored(flags.Switch, "random prompts always ignore it")},
			{Name: "tokenizer", Value: flags.Ignored(flags.One, "the server's /tokenize counts the tokens")},
			{Name: "trust-remote-code", Value: flags.Ignored(flags.Switch, "no code is loaded")},
			{Name: "disable-tqdm", Value: flags.Ignored(flags.Switch, "a bar is drawn only on a terminal")},
			{Name: "percentile-metrics", Value: flags.Ignored(flags.One, "every metric is reported")},
			{Name: "burstiness", Value: flags.Refused(flags.One, "arrivals are Poisson", "1")},
		}}},
	}
}

func (o *Options) setTemperature(word string) error {
	temperature, err := flags.ParseFloat(word)
	o.temperature = &temperature
	return err
}

func (o *Options) setSeed(word string) error {
	seed, err := flags.ParseInt(word)
	o.seed = uint64(seed)
	return err
}

func (o *Options) setPercentiles(list string) error {
	o.percentiles = nil
	for word := range strings.SplitSeq(list, ",") {
		percentile, err := flags.FloatWithin(word, 0, 100)
		if err != nil {
			return err
		}
		o.percentiles = append(o.percentiles, percentile)
	}
	return nil
}

func (o *Options) chat() bool {
	return o.backend == "openai-chat" || strings.HasSuffix(o.endpoint, "/chat/completions")
}

func (o *Options) path() string {
	if o.chat() {
		return cmp.Or(o.endpoint, client.ChatPath)
	}
	return cmp.Or(o.endpoint, client.CompletionsPath)
}

// url also takes the base URL of an OpenAI client, which ends in /v1.
func (o *Options) url() string {
	url := cmp.Or(o.baseURL, net.JoinHostPort(o.host, strconv.Itoa(o.port)))
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	if url = strings.TrimRight(url, "/"); strings.HasPrefix(o.path(), "/v1/") {
		return strings.TrimSuffix(url, "/v1")
	}
	return url
}
