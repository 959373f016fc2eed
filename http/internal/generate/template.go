package generate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"troupe/http/internal/text/template"
)

// vLLMTemplate matches the templates for tool calls that vLLM's checkout and image have.
// Published launch lines name them, and they follow the model's own.
var vLLMTemplate = regexp.MustCompile(`(^|/)examples/tool_chat_template_[\w.-]+\.jinja$`)

func (m *Model) loadTemplate() (err error) {
	flag := m.config.ChatTemplate
	if flag == "" {
		return m.loadOwnTemplate()
	}
	m.template, err = flagTemplate(flag)
	if errors.Is(err, fs.ErrNotExist) && vLLMTemplate.MatchString(filepath.Clean(flag)) {
		return m.replaceVLLMTemplate()
	}
	if err != nil {
		return fmt.Errorf("--chat-template: %w", err)
	}
	return nil
}

func (m *Model) loadOwnTemplate() (err error) {
	for _, dir := range []string{m.textDir(), m.config.Dir} {
		if m.template, err = template.Load(dir); !errors.Is(err, template.ErrNoTemplate) {
			return err
		}
	}
	return nil // The model can still serve completions.
}

// replaceVLLMTemplate serves the model's own template in place of a missing one of vLLM's.
func (m *Model) replaceVLLMTemplate() error {
	if m.config.Dir == "" {
		return nil // The model was not found, which is a mistake of its own.
	}
	if err := m.loadOwnTemplate(); err != nil {
		return err
	}
	missing := "--chat-template " + m.config.ChatTemplate + " is a file of vLLM's that is not here"
	if m.template == nil {
		return fmt.Errorf("%s, and the model has no template of its own; copy the file from vLLM's repository", missing)
	}
	m.notices = append(m.notices, missing+", so the model's own template serves")
	return nil
}

// flagTemplate takes a path, or else text that looks like Jinja.
func flagTemplate(flag string) (*template.Template, error) {
	source, err := os.ReadFile(flag)
	switch {
	case err == nil:
		return template.Parse(string(source))
	case strings.ContainsAny(flag, "{}\n"):
		return template.Parse(flag)
	}
	return nil, fmt.Errorf("%w; give a file or inline Jinja", err)
}

// TemplateSource returns the Jinja of the chat template, or "" if there is none.
func (m *Model) TemplateSource() string {
	if m.template == nil {
		return ""
	}
	return m.template.Source()
}
