package openai

import (
	"maps"
	"slices"

	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
)

// TokenizerInfo returns the reply of /tokenizer_info: tokenizer_config.json, with each
// named token as a plain string and with the chat template that is in use.
func TokenizerInfo(m *generate.Model) jsonvalue.Value {
	info := jsonvalue.NewObject(m.Tokenizer.Config().Members()...)
	named := m.Tokenizer.NamedTokens()
	for _, name := range slices.Sorted(maps.Keys(named)) {
		info = info.With(name, jsonvalue.NewString(named[name]))
	}
	if source := m.TemplateSource(); source != "" {
		info = info.With("chat_template", jsonvalue.NewString(source))
	}
	if info.Get("tokenizer_class").IsNull() {
		info = info.With("tokenizer_class", jsonvalue.NewString("TokenizersBackend"))
	}
	return info
}
