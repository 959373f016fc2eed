package template

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"troupe/http/internal/jsonvalue"
)

// googleTemplate loads Gemma 4's published template, which is not in this tree.
func googleTemplate(t testing.TB) (template *Template, dir string) {
	dir = os.Getenv("TROUPE_GEMMA4_DIR")
	if dir == "" {
		t.Skip("TROUPE_GEMMA4_DIR does not name a folder with 31B/chat_template.jinja and renders.json")
	}
	template, err := Load(filepath.Join(dir, "31B"))
	if err != nil {
		t.Fatal(err)
	}
	return template, dir
}

func TestGoogleTemplateMatchesTransformers(t *testing.T) {
	template, dir := googleTemplate(t)
	if !template.TakesParts() {
		t.Error("the template takes parts, but TakesParts is false")
	}
	if !template.PutsTextAfterResults() || template.ShowsReferences() {
		t.Errorf("its habits were found to be %+v", template.habits)
	}
	checkRenders(t, template, readJSON(t, filepath.Join(dir, "renders.json")).Items())
}

// The template scans ahead from every message. Allocations stand in for time.
func TestGoogleTemplateIsLinear(t *testing.T) {
	template, _ := googleTemplate(t)
	cost := func(size int) float64 {
		chat := longChat(t, size, size)
		return testing.AllocsPerRun(1, func() { render(t, template, chat) })
	}
	if small, large := cost(100), cost(1000); large > 11*small {
		t.Errorf("ten times the chat took %.0f allocations, against %.0f", large, small)
	}
}

func BenchmarkGoogleTemplate(b *testing.B) {
	template, _ := googleTemplate(b)
	for _, size := range []struct{ rounds, tools int }{{200, 0}, {2000, 0}, {1, 100}, {1, 1000}} {
		chat := longChat(b, size.rounds, size.tools)
		b.Run(fmt.Sprintf("messages=%d,tools=%d", 4*size.rounds, size.tools), func(b *testing.B) {
			for b.Loop() {
				b.SetBytes(int64(len(render(b, template, chat))))
			}
		})
	}
}

func longChat(t testing.TB, rounds, tools int) Chat {
	sentence := strings.Repeat("Some words to say. ", 8)
	round := `{"role":"user","content":"` + sentence + `"},
		{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":{"city":"Paris"}}}]},
		{"role":"tool","tool_call_id":"1","content":"` + sentence + `"},{"role":"assistant","content":"` + sentence + `"}`
	tool := `{"type":"function","function":{"name":"f","description":"Looks up a city.","parameters":{"type":"object",
		"properties":{"city":{"type":"string"},"days":{"type":"array","items":{"type":"integer"}}},"required":["city"]}}}`
	repeated := func(item string, n int) jsonvalue.Value {
		v, err := jsonvalue.Parse([]byte("[" + strings.TrimSuffix(strings.Repeat(item+",", n), ",") + "]"))
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	return Chat{Messages: repeated(round, rounds), Tools: repeated(tool, tools), AddGenerationPrompt: true}
}
