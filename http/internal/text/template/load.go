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

// templateFiles are those of the named templates that are used. Of two for one name, the later wins.
var templateFiles = []struct{ name, path string }{
	{"default", "chat_template.jinja"},
	{"default", "additional_chat_templates/default.jinja"},
	{"tool_use", "additional_chat_templates/tool_use.jinja"},
}

// Load reads the template in a model's folder: that of its .jinja files, or else the
// chat_template entry of tokenizer_config.json or chat_template.json.
func Load(dir string) (*Template, error) {
	sources := map[string]string{}
	for _, file := range templateFiles {
		source, err := modelfile.Read(filepath.Join(dir, file.path))
		if err == nil {
			sources[file.name] = string(source)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("chat template: %w", err)
		}
	}
	if _, found := sources["default"]; found {
		return parseNamed(sources)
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
			return parseNamed(byName(entry.Items()))
		}
	}
	return nil, ErrNoTemplate
}

// byName reads a list of {name, template}.
func byName(entries []jsonvalue.Value) map[string]string {
	sources := map[string]string{}
	for _, entry := range entries {
		sources[entry.Get("name").Text()] = entry.Get("template").Text()
	}
	return sources
}

// parseNamed takes the two templates that transformers uses.
func parseNamed(sources map[string]string) (*Template, error) {
	if _, found := sources["default"]; !found {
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
