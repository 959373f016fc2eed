package generate

import (
	"errors"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/parser"
	"troupe/http/internal/text/tokenizer"
)

// Check returns every error that Load could give for config, joined. If the model's
// files could not be had, Dir is empty and only the flags are checked.
func Check(config Config) error {
	m := newModel(config)
	mistakes := []error{m.loadVariables(), m.loadMedia(), parser.CheckNames(config.ReasoningParser, config.ToolCallParser)}
	if config.Dir != "" || config.ChatTemplate != "" {
		mistakes = append(mistakes, m.loadTemplate())
	}
	if m.textDir() != "" {
		_, err := tokenizer.Load(m.textDir())
		mistakes = append(mistakes, err)
	}
	if config.Dir != "" {
		mistakes = append(mistakes, m.loadDefaults())
	} else {
		_, err := m.chooseGenerationConfig(jsonvalue.Value{})
		mistakes = append(mistakes, err)
	}
	return errors.Join(mistakes...)
}
