// Package console is troupe chat and troupe complete: streaming clients for any
// OpenAI server, with the flags of vllm chat and vllm complete.
//
// Each line of input is one turn. Answers and statistics go to standard output, and
// all else to standard error, so that the output can be piped.
package console

import (
	"math"
	"strings"

	"troupe/cmd/internal/flags"
)

// Options is one run of either command.
type Options struct {
	// chat tells troupe chat from troupe complete.
	chat bool
	// url is the server's base URL, as the user typed it.
	url string
	// model is empty for the first one that the server lists.
	model string
	// apiKey is empty unless the flag was given.
	apiKey string
	// quick is the only turn, or nil to read turns from the input.
	quick *string
	// stats adds the time to the first token and the speed to each answer.
	stats bool
	// systemPrompt starts a chat, unless it is empty.
	systemPrompt string
	// maxTokens bounds a completion. Zero leaves that to the server.
	maxTokens int
}

const defaultURL = "http://localhost:8000/v1"

// Chat returns the defaults of troupe chat.
func Chat() *Options { return &Options{chat: true, url: defaultURL} }

// Complete returns the defaults of troupe complete.
func Complete() *Options { return &Options{url: defaultURL} }

// Command describes the flags, which are stored in o.
func (o *Options) Command() flags.Command {
	usage := "Usage: troupe complete [flags]\n\nHas an OpenAI server complete each line of the input."
	own := flags.Flag{Name: "max-tokens", Arg: "N", Value: flags.Int(&o.maxTokens, 1, math.MaxInt32), Help: "Most tokens in a completion"}
	if o.chat {
		usage = "Usage: troupe chat [flags]\n\nChats with an OpenAI server. Each line of the input is a message."
		own = flags.Flag{Name: "system-prompt", Arg: "TEXT", Value: flags.Text(&o.systemPrompt), Help: "A system message to start with"}
	}
	return flags.Command{Usage: usage, Groups: []flags.Group{{Title: "Flags", Flags: []flags.Flag{
		{Name: "url", Arg: "URL", Value: flags.Text(&o.url), Help: "The server"},
		{Name: "model-name", Arg: "NAME", Value: flags.Text(&o.model), Help: "The model, if not the first of /v1/models"},
		{Name: "api-key", Arg: "KEY", Value: flags.Text(&o.apiKey), Help: "The key, if not OPENAI_API_KEY"},
		{Name: "quick", Short: "q", Arg: "TEXT", Value: flags.Custom(flags.One, o.setQuick), Help: "Send TEXT, print the answer and exit"},
		{Name: "stats", Value: flags.Bool(&o.stats), Help: "Print the time to the first token and the speed after each answer"},
		own,
	}}}}
}

func (o *Options) setQuick(text string) error {
	o.quick = &text
	return nil
}

// serverURL returns the URL with a scheme and without "/v1".
func (o *Options) serverURL() string {
	url := strings.TrimSpace(o.url)
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	return strings.TrimSuffix(strings.TrimRight(url, "/"), "/v1")
}
