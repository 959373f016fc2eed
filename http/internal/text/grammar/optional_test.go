package grammar

import (
	"strings"
	"testing"

	"troupe/messages"
)

func strictAndLoose(t *testing.T) []Tool {
	return []Tool{
		{Name: "paint", Parameters: parse(t, `{"properties": {"colour": {"enum": ["red"]}}, "required": ["colour"]}`)},
		// A loose tool's schema is not read, so it need not be enforceable.
		{Name: "note", Parameters: parse(t, `{"contains": true}`), Loose: true},
	}
}

func (m model) expectOutputs(t *testing.T, c messages.Constraint, good, bad []string) {
	t.Helper()
	for _, text := range good {
		if !m.accepts(t, c, text) {
			t.Errorf("%q is refused", text)
		}
	}
	for _, text := range bad {
		if m.accepts(t, c, text) {
			t.Errorf("%q is accepted", text)
		}
	}
}

const (
	paintCall = `<|tool_call>call:paint{colour:<|"|>red<|"|>}<tool_call|>`
	noteCall  = `<|tool_call>call:note{any:[1,{thing:null}]}<tool_call|>`
)

func TestOptionalCalls(t *testing.T) {
	// The test model has no tokens for the markers of hermes, so a grammar watches for them.
	for syntax, calls := range map[CallSyntax][2]string{
		Gemma4Calls: {paintCall, noteCall},
		HermesCalls: {
			"<tool_call>\n" + `{"name": "paint", "arguments": {"colour": "red"}}` + "\n</tool_call>",
			"<tool_call>\n" + `{"name": "note", "arguments": {"any": [1]}}` + "\n</tool_call>",
		},
	} {
		c, err := mini().CompileOptionalCalls(t.Context(), syntax, strictAndLoose(t))
		if err != nil {
			t.Fatal(err)
		}
		paint, note := calls[0], calls[1]
		blue := strings.Replace(paint, "red", "blue", 1)
		mini().expectOutputs(t, c,
			texts("", "1 < 2", paint, "So: "+note+" and "+paint+" Done."),
			texts(blue, paint+" and "+blue, strings.Replace(note, "note", "other", 1), paint[:strings.Index(paint, "red")]))
		if masked := len(c.Mask()) > 0; masked != (syntax == HermesCalls) {
			t.Errorf("%s masks the text between calls: %v", syntax, masked)
		}
	}
}

func TestEither(t *testing.T) {
	m := mini()
	c := Either(m.compile(t, JSONObject()), m.compile(t, ToolCalls(Gemma4Calls, strictAndLoose(t), true)))
	m.expectOutputs(t, c, texts(`{"a": 1}`, paintCall+noteCall), texts("", "Hello", "{}"+paintCall, paintCall+"{}"))
	for seed := range uint64(10) {
		m.generate(t, c, seed, 60)
	}
	alike := Either(m.compile(t, Regex("1 2 3")), m.compile(t, Regex("1 2 4")))
	m.expectOutputs(t, alike, texts("1 2 3", "1 2 4"), texts("1 2", "1 2 5"))
}
