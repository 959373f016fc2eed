package console

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"troupe/cmd/internal/client"
)

// longestLineBytes is the largest body that troupe takes.
const longestLineBytes = 64 << 20

// conversation is the turns of one run.
type conversation struct {
	options *Options
	client  *client.Client
	// model is the name in each request.
	model string
	// history has a chat's messages so far.
	history []client.Message
}

// Run sends each turn and prints its answer. A turn that fails is reported and left
// out of the history, and the run goes on; it then ends with an error.
func (o *Options) Run(ctx context.Context) (err error) {
	key := cmp.Or(o.apiKey, os.Getenv("OPENAI_API_KEY"))
	c := &conversation{options: o, client: client.New(o.serverURL(), strings.TrimSpace(key)), model: o.model}
	if c.model == "" {
		if c.model, err = c.client.FirstModel(ctx); err != nil {
			return fmt.Errorf("%w; check that the server is ready, and --url and --api-key", err)
		}
	}
	fmt.Fprintln(os.Stderr, "Using model:", withoutControls(c.model))
	if o.systemPrompt != "" {
		c.history = []client.Message{{Role: "system", Content: o.systemPrompt}}
	}
	if o.quick != nil {
		return c.takeTurn(ctx, *o.quick)
	}
	return c.readTurns(ctx)
}

// readTurns takes a turn for each line that is not blank, until the input ends.
func (c *conversation) readTurns(ctx context.Context) error {
	prompts := io.Discard
	if term.IsTerminal(int(os.Stdin.Fd())) {
		prompts = os.Stderr
	}
	lines := bufio.NewScanner(transform.NewReader(os.Stdin, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, longestLineBytes)
	_, _ = fmt.Fprintln(prompts, "Type a line and press Enter. Ctrl-D exits.")
	failures := 0
	for {
		_, _ = fmt.Fprint(prompts, "> ")
		if !lines.Scan() {
			break
		}
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		if err := c.takeTurn(ctx, lines.Text()); err != nil {
			fmt.Fprintln(os.Stderr, "troupe:", withoutControls(err.Error()))
			failures++
		}
	}
	_, _ = fmt.Fprintln(prompts)
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read a line of at most %d MiB: %w", longestLineBytes>>20, err)
	}
	if failures > 0 {
		return fmt.Errorf("%d of the turns failed", failures)
	}
	return nil
}

func (c *conversation) takeTurn(ctx context.Context, text string) (err error) {
	answer := &printer{onTerminal: term.IsTerminal(int(os.Stdout.Fd()))}
	request := client.Request{Model: c.model, MaxTokens: c.options.maxTokens, OnText: answer.print}
	path := client.CompletionsPath
	if c.options.chat {
		path = client.ChatPath
		request.Messages = slices.Concat(c.history, client.Ask(text))
	} else if request.Prompt, err = json.Marshal(text); err != nil {
		return err
	}
	reply, err := c.client.Stream(ctx, path, request)
	if len(reply.Chunks) > 0 {
		answer.end()
	}
	if err != nil {
		return err
	}
	if c.options.chat {
		c.history = append(request.Messages, client.Message{Role: "assistant", Content: answer.content.String()})
	}
	if c.options.stats {
		printStats(reply)
	}
	return nil
}
