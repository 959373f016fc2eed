// Package selfcheck is troupe check: it lets the owner of some hardware and
// weights see, in minutes, that troupe computes the same answers on every path.
//
// It serves the model twice on a private port: plainly, and then with the prefix
// cache, a host tier and the drafter, if there is one. The second server's device
// pool is made small, so that a prompt is soon pushed out to the host. A check
// passes only if the server's metrics show that its path ran, and its answer has
// the same bits as the one that the plain server gave to the request alone.
package selfcheck

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"troupe/cmd/internal/client"
	"troupe/cmd/internal/serve"
	"troupe/cmd/internal/settings"
	"troupe/http/server"
	"troupe/messages"
)

// checker is one run of the checks.
type checker struct {
	settings *settings.Settings
	out      io.Writer
	logger   *slog.Logger
	failed   bool

	// server is the one that is up.
	server *client.Client
	// recall asks for a fact from the start of a long prompt, and count for a long answer.
	recall, count question
	// fillers is how many other prompts push the first out of the device.
	fillers int
}

// Run writes one line to out for each check, and fails if any of them did.
func Run(ctx context.Context, s *settings.Settings, out io.Writer, logger *slog.Logger) error {
	chosen, err := serve.Prepare(ctx, s, logger)
	if err != nil {
		return err
	}
	c := &checker{settings: s, out: out, logger: logger}
	if chosen.Device == settings.CUDA {
		c.report("kernels", "each matches its CPU reference", chosen.CheckKernels(ctx, s.Setup().AllDevices(), out))
	} else {
		c.line("SKIP", "kernels", "the CPU kernels are themselves the reference")
	}
	if err := c.withServer(ctx, c.plainSettings(), c.runPlain); err != nil {
		return err
	}
	if err := c.withServer(ctx, c.featureSettings(), c.runFeatures); err != nil {
		return err
	}
	if c.failed {
		return errors.New("a check failed; please report this output with that of troupe collect-env")
	}
	c.line("PASS", "all", "")
	return nil
}

// plainSettings leaves out every feature under test, and all that faces outward.
func (c *checker) plainSettings() *settings.Settings {
	s := *c.settings
	s.Listen, s.OTLPEndpoint, s.KVEvents, s.StatsEvery = server.ListenConfig{Host: "127.0.0.1"}, "", "", 0
	s.API = server.Config{ServedNames: s.API.ServedNames, APIKeys: []string{rand.Text()}}
	s.Text.MaxLogprobs, s.Engine.PrefixCaching = topScores, false
	setup := s.Setup()
	// Answers can be compared exactly only in this mode.
	setup.Deterministic = true
	// Each check must find the cache that the one before it left, so one engine serves them all.
	setup.AllDeviceIDs = nil
	setup.DrafterDir, setup.DraftTokens, setup.ForcedAcceptance, setup.HostBytes = "", 0, 0, 0
	return &s
}

func (c *checker) featureSettings() *settings.Settings {
	s := c.plainSettings()
	setup, asked, layout := s.Setup(), c.settings.Setup(), s.Engine.Layout
	s.Engine.PrefixCaching, setup.DrafterDir, setup.DraftTokens = true, asked.DrafterDir, asked.DraftTokens
	// The pool holds every block of one prompt and its answer, but not of two.
	tokens := c.recall.plain.Usage.PromptTokens + answerTokens + 2*messages.BlockTokens
	poolPages := layout.PeakPages(tokens, tokens)
	// Of a finished prompt, the cache favours the full blocks and the last window.
	keptPages := layout.PeakPages(c.recall.plain.Usage.PromptTokens, 1)
	c.fillers = poolPages/keptPages + 1
	setup.KVIsDefault = false
	setup.KVBytes = int64(poolPages) * layout.PageBytes
	setup.HostBytes = int64(2*(c.fillers+1)*keptPages*setup.Ranks()) * layout.PageBytes
	s.ContextTokens, setup.MaxContextTokens = 0, min(setup.MaxContextTokens, tokens)
	return s
}

func (c *checker) withServer(ctx context.Context, s *settings.Settings, checks func(ctx context.Context, contextTokens int) error) error {
	listener, err := server.Listen(s.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // The server closes it first, if it got that far.
	instance, err := serve.Start(ctx, s, listener, nil, c.logger)
	if err != nil {
		return err
	}
	c.server = client.New(serve.URL(s.Listen, listener), s.API.APIKeys[0])
	err = checks(ctx, instance.ContextTokens)
	// The checks have read their streams to the end, so there is nothing to wait for.
	stopped, stop := context.WithCancel(ctx)
	stop()
	instance.Stop(stopped)
	return err
}

func (c *checker) report(name, detail string, errs ...error) {
	if err := errors.Join(errs...); err != nil {
		c.failed = true
		c.line("FAIL", name, err.Error())
		return
	}
	c.line("PASS", name, detail)
}

func (c *checker) line(verdict, name, detail string) {
	_, _ = fmt.Fprintf(c.out, "%s  %-12s %s\n", verdict, name, detail) // The exit code still tells the result.
}
