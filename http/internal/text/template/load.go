package template

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/modelfile"
)

// ErrNoTemplate reports a model that can complete text but not chat.
var ErrNoTemplate = errors.New("the model has no chat template; pass one with --chat-template, or use /v1/completions")

// Load reads the template in a model's folder: chat_template.jinja, or else the
// chat_template entry of tokenizer_config.json or chat_template.json.
func Load(dir string) (*Template, error) {
	source, err := modelfile.Read(filepath.Join(dir, "chat_template.jinja"))
	if err == nil {
		return Parse(string(source))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	for _, name := range []string{"tokenizer_config.json", "chat_template.json"} {
		config, err := jsonvalue.ReadFile(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		switch entry := config.Get("chat_template"); entry.Kind() {
		case jsonvalue.String:
			return Parse(entry.Text())
		case jsonvalue.Array:
			return parseNamed(entry.Items())
		}
	}
	return nil, ErrNoTemplate
}

// parseNamed reads a list of {name, template}, of which transformers uses two.
func parseNamed(entries []jsonvalue.Value) (*Template, error) {
	sources := map[string]string{}
	for _, entry := range entries {
		sources[entry.Get("name").Text()] = entry.Get("template").Text()
	}
	if sources["default"] == "" {
		return nil, ErrNoTemplate
	}
	t, err := Parse(sources["default"])
	if err != nil || sources["tool_use"] == "" {
		return t, err
	}
	forTools, err := Parse(sources["tool_use"])
	if err != nil {
		return nil, err
	}
	t.withTools = forTools.plain
	t.toolsSource = forTools.source
	return t, t.probe(context.Background())
}
