package generate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/http/internal/text/tokenizer"
)

// Checked is what a check leaves for the start that follows it.
type Checked struct {
	// Tokenizer is nil if it could not be loaded. It can go into [Config.Tokenizer].
	Tokenizer *tokenizer.Tokenizer
	// Notices are lines for the log, about settings that work but may not do what was meant.
	Notices []string
}

// Check returns every error that Load could give for config, joined. If the model's
// files could not be had, Dir is empty and only the flags are checked.
func Check(config Config) (Checked, error) {
	m := newModel(config)
	mistakes := []error{m.loadVariables(), m.loadMedia(), parser.CheckNames(config.ReasoningParser, config.ToolCallParser)}
	if config.Dir != "" || config.ChatTemplate != "" {
		mistakes = append(mistakes, m.loadTemplate())
	}
	if m.textDir() != "" {
		var err error
		m.Tokenizer, err = tokenizer.Load(m.textDir())
		mistakes = append(mistakes, err)
	}
	if config.Dir != "" {
		mistakes = append(mistakes, m.loadDefaults())
	} else {
		_, err := m.chooseGenerationConfig(jsonvalue.Value{})
		mistakes = append(mistakes, err)
	}
	if m.Tokenizer != nil {
		m.notices = append(m.notices, m.Tokenizer.Notices()...)
	}
	if m.template != nil && m.Tokenizer != nil {
		m.noteFailingTemplate()
		m.noteMisfits()
		m.noteMissingBOS()
	}
	return Checked{Tokenizer: m.Tokenizer, Notices: m.notices}, errors.Join(mistakes...)
}

// noteFailingTemplate tells of a template that cannot render the simplest chat. That is no
// mistake, since some templates take only chats of their own shape.
func (m *Model) noteFailingTemplate() {
	if err := m.template.Try(m.Tokenizer.NamedTokens(), m.variables); err != nil {
		m.notices = append(m.notices, fmt.Sprintf("the chat template fails on a chat of one user message (%v); "+
			"check the template, or give another with --chat-template", err))
	}
}

// noteMisfits tells of flags that the template gives reason to doubt.
func (m *Model) noteMisfits() {
	named := m.Tokenizer.NamedTokens()
	inTemplate := func(marker string) bool { return m.template.Mentions(marker, named) }
	m.notices = append(m.notices, parser.Misfits(m.config.ReasoningParser, m.config.ToolCallParser, inTemplate)...)
	if m.config.ContentFormat == "openai" && !m.template.TakesParts() {
		m.notices = append(m.notices, "--chat-template-content-format openai does not fit the chat template, "+
			"which does not render a list of parts; leave the flag out")
	}
}

// noteMissingBOS tells of a model whose chats start with a token that its tokenizer does not
// put before plain text. Gemma repeats itself without that token.
func (m *Model) noteMissingBOS() {
	text := m.Tokenizer.NamedTokens()["bos_token"]
	id, isToken := m.Tokenizer.ID(text)
	if isToken && strings.Contains(m.template.Source(), "bos_token") && !slices.Contains(m.Tokenizer.Encode("", true), id) {
		m.notices = append(m.notices, fmt.Sprintf("the chat template writes %[1]s but the tokenizer does not add it, here or in vLLM; "+
			"start each prompt for /v1/completions with %[1]s, or the model may repeat itself", text))
	}
}
