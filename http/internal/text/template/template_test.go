package template

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"troupe/http/internal/jsonvalue"
)

func readJSON(t testing.TB, path string) jsonvalue.Value {
	v, err := jsonvalue.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func render(t testing.TB, template *Template, chat Chat) string {
	prompt, err := template.Render(t.Context(), chat)
	if err != nil {
		t.Fatal(err)
	}
	return prompt
}

// checkRenders compares with transformers. A null expectation means it refused.
func checkRenders(t *testing.T, template *Template, cases []jsonvalue.Value) {
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, c := range cases {
		t.Run(c.Get("name").Text(), func(t *testing.T) {
			kwargs, want := c.Get("kwargs"), c.Get("expected")
			got, err := template.Render(t.Context(), Chat{
				Messages: c.Get("messages"), Tools: c.Get("tools"), Variables: kwargs,
				AddGenerationPrompt:  kwargs.Get("add_generation_prompt").Bool(),
				ContinueFinalMessage: kwargs.Get("continue_final_message").Bool(),
			})
			if (err != nil) != want.IsNull() || got != want.Text() {
				t.Errorf("error %v\n got %q\nwant %q", err, got, want.Text())
			}
		})
	}
}

func TestTemplatesMatchTransformers(t *testing.T) {
	reference := readJSON(t, "testdata/renders.json")
	for _, model := range reference.Get("templates").Items() {
		t.Run(model.Get("name").Text(), func(t *testing.T) {
			template, err := Load(model.Get("dir").Text())
			if err != nil {
				t.Fatal(err)
			}
			if got, want := template.TakesParts(), model.Get("takes_parts").Bool(); got != want {
				t.Errorf("TakesParts is %v, want %v", got, want)
			}
			var cases []jsonvalue.Value
			for i, chat := range reference.Get("chats").Items() {
				cases = append(cases, chat.With("expected", model.Get("expected").Items()[i]))
			}
			checkRenders(t, template, cases)
		})
	}
}

func TestLoadFindsTheTemplate(t *testing.T) {
	for _, c := range []struct{ file, content, plain, withTools string }{
		{"chat_template.jinja", "\ufeff{% if true %}\r\na\r\n{% endif %}\r\n", "a\n", "a\n"},
		{"tokenizer_config.json", "\ufeff" + `{"chat_template": "b"}`, "b", "b"},
		{"chat_template.json", `{"chat_template": "c"}`, "c", "c"},
		{"tokenizer_config.json", `{"chat_template": [{"name": "tool_use", "template": "e"}, {"name": "default", "template": "d"}]}`, "d", "e"},
	} {
		dir := t.TempDir()
		if _, err := Load(dir); !errors.Is(err, ErrNoTemplate) {
			t.Fatalf("an empty folder gave %v", err)
		}
		if err := os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		template, err := Load(dir + "/")
		if err != nil {
			t.Fatal(err)
		}
		if a, b := render(t, template, Chat{}), render(t, template, Chat{Tools: jsonvalue.NewArray()}); a != c.plain || b != c.withTools {
			t.Errorf("%s rendered %q, and %q with tools", c.content, a, b)
		}
	}
}

func TestTemplateForToolsInItsOwnFile(t *testing.T) {
	dir := t.TempDir()
	err := errors.Join(
		os.Mkdir(filepath.Join(dir, "additional_chat_templates"), 0o700),
		os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte("plain"), 0o600),
		os.WriteFile(filepath.Join(dir, "additional_chat_templates", "tool_use.jinja"), []byte("tools"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	template, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	if a, b := render(t, template, Chat{}), render(t, template, Chat{Tools: jsonvalue.NewArray()}); a != "plain" || b != "tools" {
		t.Errorf("it rendered %q, and %q with tools", a, b)
	}
}

func TestContinuingNeedsText(t *testing.T) {
	template, err := Parse("{{ messages | length }}")
	if err != nil {
		t.Fatal(err)
	}
	for _, messages := range []jsonvalue.Value{jsonvalue.NewArray(), jsonvalue.NewArray(jsonvalue.NewObject())} {
		_, err := template.Render(t.Context(), Chat{Messages: messages, ContinueFinalMessage: true})
		if err == nil || !strings.Contains(err.Error(), "continue_final_message") {
			t.Errorf("%s gave %v", messages, err)
		}
	}
}
