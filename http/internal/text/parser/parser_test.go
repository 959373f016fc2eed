package parser

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/tokenizer"
)

var loadVocabulary = sync.OnceValues(func() (*tokenizer.Tokenizer, error) {
	return tokenizer.Load("../../../../testdata/gemma-4-mini")
})

func dialect(t testing.TB, reasoning, calls string) *Dialect {
	t.Helper()
	vocabulary, err := loadVocabulary()
	if err != nil {
		t.Fatal(err)
	}
	d, err := NewDialect(vocabulary, reasoning, calls)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// bytewise spells every token but the special ones a byte at a time.
func bytewise(vocabulary *tokenizer.Tokenizer, tokens []int32) (spelled []int32) {
	for _, token := range tokens {
		if vocabulary.IsSpecial(token) {
			spelled = append(spelled, token)
			continue
		}
		for _, char := range []byte(vocabulary.Bytes(token)) {
			id, _ := vocabulary.ID(fmt.Sprintf("<0x%02X>", char))
			spelled = append(spelled, id)
		}
	}
	return spelled
}

// parse joins the events of an output that arrives in pieces.
func parse(t testing.TB, rules *Rules, cut bool, pieces ...[]int32) []Event {
	t.Helper()
	p := rules.NewParser()
	var events, joined []Event
	for _, piece := range pieces {
		events = append(events, p.Push(piece)...)
	}
	for _, event := range append(events, p.End(nil, cut)...) {
		if event.Text == "" || !utf8.ValidString(event.Text) {
			t.Fatalf("event %+v is empty or holds half a character", event)
		}
		if last := len(joined) - 1; last >= 0 && joined[last].Kind == event.Kind {
			joined[last].Text += event.Text
		} else {
			joined = append(joined, event)
		}
	}
	for i, event := range joined {
		if event.Kind == CallName && (i+1 == len(joined) || joined[i+1].Kind != CallArguments) {
			t.Fatalf("call %q has no arguments", event.Text)
		}
		if event.Kind == CallArguments && (!json.Valid([]byte(event.Text)) || event.Text[0] != '{') {
			t.Fatalf("arguments %s are no JSON object", event.Text)
		}
	}
	return joined
}

func describe(events []Event) string {
	var parts []string
	for _, event := range events {
		parts = append(parts, [...]string{"say ", "think ", "call ", ""}[event.Kind]+event.Text)
	}
	return strings.Join(parts, " | ")
}

type script struct {
	name, output, want string
	options            Options
	cut                bool
}

// play feeds each output whole, a byte at a time, and split at every point.
func play(t *testing.T, d *Dialect, scripts []script) {
	for _, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			rules := d.Rules(s.options)
			tokens := d.vocabulary.Encode(s.output, false)
			bytes := bytewise(d.vocabulary, tokens)
			splits := [][][]int32{{tokens}, slices.Collect(slices.Chunk(tokens, 1)), slices.Collect(slices.Chunk(bytes, 1))}
			for at := range bytes {
				splits = append(splits, [][]int32{bytes[:at], bytes[at:]})
			}
			for _, pieces := range splits {
				if got := describe(parse(t, rules, s.cut, pieces...)); got != s.want {
					t.Fatalf("in %d pieces:\n got %q\nwant %q", len(pieces), got, s.want)
				}
			}
		})
	}
}

var calls = Options{Calls: AllCalls}

func typed(parameters string) Options {
	schema, err := jsonvalue.Parse([]byte(parameters))
	if err != nil {
		panic(err)
	}
	return Options{Calls: AllCalls, Parameters: map[string]jsonvalue.Value{"f": schema}}
}

func gemmaCall(text string) string { return "<|tool_call>call:" + text + "<tool_call|>" }

var gemmaScripts = []script{
	{name: "two calls meet", output: gemmaCall("add{n:1}") + gemmaCall("add{n:2}"), options: calls,
		want: `call add | {"n":1} | call add | {"n":2}`},
	{name: "delimiters do not leak", output: gemmaCall(`f{rows:[{s:<|"|>a "b" {c}, <d> \e<|"|>}]}`), options: calls,
		want: `call f | {"rows":[{"s":"a \"b\" {c}, <d> \\e"}]}`},
	{name: "bare scalars keep their types", output: gemmaCall("f{t:37.5,d:-0.25,on:true,x:null,w:hot}"), options: calls,
		want: `call f | {"t":37.5,"d":-0.25,"on":true,"x":null,"w":"hot"}`},
	{name: "the prompt opened the channel", output: "Sum is known.<channel|>It is 3.", options: Options{InReasoning: true},
		want: "think Sum is known. | say It is 3."},
	{name: "reasoning is trimmed", output: "<|channel>thought\nA\n\nB \n<channel|>東🦊 ", want: "think A\n\nB | say 東🦊 "},
	{name: "the label opens reasoning", output: "thought\nA<channel|>B", want: "think A | say B"},
	{name: "a word like the label", output: "thoughtful", want: "say thoughtful"},
	{name: "half the label", output: "thou", want: "say thou"},
	{name: "a grammar's label is content", output: "thought\nA", options: Options{Constrained: true}, want: "say thought\nA"},
	{name: "a call ends reasoning", output: "<|channel>thought\nA" + gemmaCall("f{}"), options: calls, want: "think A | call f | {}"},
	{name: "stray markers vanish", output: "a<channel|>b<tool_call|>c<|turn>", options: calls, want: "say abc"},
	{name: "special tokens on request", output: "a<|turn>", options: Options{KeepSpecial: true}, want: "say a<|turn>"},
	{name: "space beside calls", output: "So: \n" + gemmaCall("a.b-c{}") + "\n", options: calls, want: "say So: | call a.b-c | {}"},
	{name: "space without calls", output: " a \n", options: calls, want: "say  a \n"},
	{name: "first call only", output: gemmaCall("a{}") + gemmaCall("b{}"), options: Options{Calls: FirstCall}, want: "call a | {}"},
	{name: "calls discarded", output: "a" + gemmaCall("b{}"), options: Options{Calls: DiscardCalls}, want: "say a"},

	{name: "equals sign", output: gemmaCall("add{n=1}"), options: calls, want: `call add | {"n":1}`},
	{name: "parentheses in a name", output: gemmaCall("ns:f(x){n:1}"), options: calls, want: `call ns:f(x) | {"n":1}`},
	{name: "an object in parentheses", output: gemmaCall("add(o={n:1})"), options: calls, want: `call add | {"o":{"n":1}}`},
	{name: "parentheses", output: gemmaCall("add(n=1, s='a\\'b')"), options: calls, want: `call add | {"n":1,"s":"a'b"}`},
	{name: "no braces", output: gemmaCall("now"), options: calls, want: "call now | {}"},
	{name: "no name", output: "<|tool_call>{n:1}<tool_call|>", options: calls, want: "say <|tool_call>{n:1}<tool_call|>"},
	{name: "nothing", output: "<|tool_call><tool_call|>", options: calls, want: "say <|tool_call><tool_call|>"},
	{name: "loose arguments", output: gemmaCall(`f{ <|"|>a:b<|"|> : [ 1 , 2 ], long key: "x\n", last: }`), options: calls,
		want: `call f | {"a:b":[1,2],"long key":"x\n","last":""}`},
	{name: "cut in a string", output: `<|tool_call>call:f{a:[<|"|>x`, options: calls, cut: true, want: `call f | {"a":["x"]}`},
	{name: "an unclosed string", output: gemmaCall(`f{city:<|"|>Rome}`), options: calls, want: `call f | {"city":"Rome"}`},
	{name: "an unclosed string keeps its own brackets", output: gemmaCall(`f{a:[{s:<|"|>{x} [y]}] }`), options: calls,
		want: `call f | {"a":[{"s":"{x} [y]"}]}`},
	{name: "a closed string ends in a brace", output: gemmaCall(`f{s:<|"|>{x} <|"|>}`), options: calls, want: `call f | {"s":"{x} "}`},
	{name: "cut after a brace", output: `<|tool_call>call:f{s:<|"|>{x}`, options: calls, cut: true, want: `call f | {"s":"{x}"}`},
	{name: "cut in the name", output: "<|tool_call>call:get_wea", options: calls, cut: true, want: ""},

	{name: "the schema gives types", output: gemmaCall(`f{zip:42,n:<|"|>7<|"|>,on:True,x:.5,o:{tags:[1,null]},xml:lang:2}`),
		options: typed(`{"properties":{"zip":{"type":"string"},"n":{"anyOf":[{"type":"integer"},{"type":"null"}]},
			"on":{"type":"boolean"},"x":{"type":"number"},"o":{"$ref":"#/$defs/O"},"xml:lang":{"enum":["2"]}},
			"$defs":{"O":{"properties":{"tags":{"items":{"type":"string"}}}}}}`),
		want: `call f | {"zip":"42","n":7,"on":true,"x":0.5,"o":{"tags":["1",null]},"xml:lang":"2"}`},
	{name: "a schema that refers to itself", output: gemmaCall("f{a:1}"), options: typed(`{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}`),
		want: `call f | {"a":1}`},

	{name: "stop inside a token", output: "green apples fall", options: Options{Stops: []string{"ppl"}}, want: "say green a"},
	{name: "stop across tokens", output: "green apples fall", options: Options{Stops: []string{"en apples f"}}, want: "say gre"},
	{name: "the first stop to end wins", output: "aabcd", options: Options{Stops: []string{"abcd", "bc"}}, want: "say aa"},
	{name: "stop kept", output: "green apples", options: Options{Stops: []string{"ppl"}, KeepStop: true}, want: "say green appl"},
	{name: "half a stop", output: "green app", options: Options{Stops: []string{"ppl"}}, want: "say green app"},
	{name: "stops spare reasoning", output: "<|channel>thought\nTotal is 3<channel|>3. Total: 3",
		options: Options{Stops: []string{"Total"}}, want: "think Total is 3 | say 3. "},
	{name: "stops spare calls", output: gemmaCall("f{n:1}"), options: Options{Calls: AllCalls, Stops: []string{"n"}},
		want: `call f | {"n":1}`},
}

func hermesCall(text string) string { return "<tool_call>\n" + text + "\n</tool_call>" }

const hermesList = `[{"name": "a", "arguments": {"n": 1}}, {"name": "b", "arguments": {}}]`

var qwenScripts = []script{
	{name: "reasoning", output: "<think>\nA\n</think>\n\nB", want: "think A | say B"},
	{name: "the prompt opened it", output: "A</think>B", options: Options{InReasoning: true}, want: "think A | say B"},
	{name: "half a marker", output: "1 < 2 <thin", options: calls, want: "say 1 < 2 <thin"},
	{name: "two calls", options: calls,
		output: hermesCall(`{"name": "a", "arguments": {"s": "\"é\ud83e\udd8a\u00e9", "n": [1, {"x": null}]}}`) + "\n" +
			hermesCall(`{"name": "b", "arguments": {}}`),
		want: `call a | {"s":"\"é🦊é","n":[1,{"x":null}]} | call b | {}`},
	{name: "name last", output: hermesCall(`{"arguments": "{\"n\": 1}", "name": "a"}`), options: calls, want: `call a | {"n":1}`},
	{name: "no arguments", output: hermesCall(`{"name": "a"}`), options: calls, want: "call a | {}"},
	{name: "an unclosed string", output: hermesCall(`{"name": "a", "arguments": {"s": "x}}`), options: calls, want: `call a | {"s":"x"}`},
	{name: "a list", output: hermesCall(hermesList), options: calls, want: `call a | {"n":1} | call b | {}`},
	{name: "the first of a list", output: hermesCall(hermesList), options: Options{Calls: FirstCall}, want: `call a | {"n":1}`},
	{name: "a list with no brackets", output: hermesCall(strings.Trim(hermesList, "[]")), options: calls, want: `call a | {"n":1} | call b | {}`},
	{name: "a call a line", output: hermesCall(strings.Repeat(`{"name": "a", "arguments": {}}`+"\n", 3)), options: calls,
		want: `call a | {} | call a | {} | call a | {}`},
	{name: "a list of something else", output: hermesCall(`[{"name": "a"}, 1]`), options: calls, want: "say " + hermesCall(`[{"name": "a"}, 1]`)},
	{name: "no JSON", output: hermesCall("oops"), options: calls, want: "say " + hermesCall("oops")},
	{name: "no tools", output: hermesCall("{}"), want: "say " + hermesCall("{}")},
}

func TestGemma4(t *testing.T)         { play(t, dialect(t, "gemma4", "gemma4"), gemmaScripts) }
func TestHermesAndQwen3(t *testing.T) { play(t, dialect(t, "qwen3", "hermes"), qwenScripts) }

func TestOnlyStringsGoOutEarly(t *testing.T) {
	d := dialect(t, "gemma4", "gemma4")
	for output, want := range map[string]string{
		`<|tool_call>call:f{s:<|"|>so far`: `call f | {"s":"so far`,
		`<|tool_call>call:f{t:37`:          `call f | {"t":`,
	} {
		if got := describe(d.Rules(calls).NewParser().Push(d.vocabulary.Encode(output, false))); got != want {
			t.Errorf("%s gave %s, want %s", output, got, want)
		}
	}
}

func TestASpelledMarkerIsText(t *testing.T) {
	d := dialect(t, "gemma4", "gemma4")
	tokens := append(d.vocabulary.Encode("<|tool", false), d.vocabulary.Encode("_call>", false)...)
	if got := describe(parse(t, d.Rules(calls), false, tokens)); got != "say <|tool_call>" {
		t.Errorf("got %q", got)
	}
}

func TestPromptOpensReasoning(t *testing.T) {
	d := dialect(t, "gemma4", "")
	for prompt, want := range map[string]bool{
		"<tool_response|><|channel>thought\n":            true,
		"<|turn>model\n<|channel>thought\n<channel|>":    false,
		"<|turn>user\n<|channel><turn|>\n<|turn>model\n": false,
	} {
		if got := d.Reasoning(d.vocabulary.Encode(prompt, false)); got != want {
			t.Errorf("Reasoning(%q) = %v", prompt, got)
		}
	}
}

func TestStopRuleIsPureAndWaitsForMinTokens(t *testing.T) {
	d := dialect(t, "", "")
	x := d.vocabulary.Encode("x", false)[0]
	first, _ := d.Rules(Options{Stops: []string{"xx"}, MinTokens: 2}).StopRule().Next(x)
	for range 2 {
		second, early := first.Next(x)
		if _, matched := second.Next(x); early != "" || matched != "xx" {
			t.Fatalf("matched %q at two tokens and %q at three", early, matched)
		}
	}
}

// FuzzOutput checks, for any output, that arguments are valid JSON, that the
// split does not matter, and that the engine's stop rule agrees with the reader.
func FuzzOutput(f *testing.F) {
	for _, s := range append(gemmaScripts, qwenScripts...) {
		f.Add(s.output, "ppl", s.cut)
	}
	dialects := []*Dialect{dialect(f, "gemma4", "gemma4"), dialect(f, "qwen3", "hermes")}
	f.Fuzz(func(t *testing.T, output, stop string, cut bool) {
		options := typed(`{"properties":{"n":{"type":"integer"},"a:b":{"type":"array"}}}`)
		options.Stops = []string{strings.ToValidUTF8(stop, "") + "."}
		for _, d := range dialects {
			rules, tokens := d.Rules(options), d.vocabulary.Encode(output, false)
			whole := parse(t, rules, cut, tokens)
			if split := parse(t, rules, cut, slices.Collect(slices.Chunk(bytewise(d.vocabulary, tokens), 1))...); !slices.Equal(whole, split) {
				t.Fatalf("whole %q\nsplit %q", describe(whole), describe(split))
			}
			reader, rule, matched := rules.NewParser(), rules.StopRule(), ""
			for _, token := range tokens {
				rule, matched = rule.Next(token)
				if reader.Push([]int32{token}); reader.Stopped() != matched {
					t.Fatalf("the rule matched %q and the reader %q", matched, reader.Stopped())
				}
			}
		}
	})
}
