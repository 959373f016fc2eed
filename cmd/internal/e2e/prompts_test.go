package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/image/tiff"
)

// TestPromptsAndScores covers how text and images become a prompt, and how its tokens
// are reported.
func TestPromptsAndScores(t *testing.T) {
	s := start(t, append([]string{"--trust-request-chat-template", "--enable-request-id-headers", speculation(4)}, gemmaParsers...)...)
	s.runChecks(t,
		namedCheck{"text before a call", (*server).checkTextBeforeACall},
		namedCheck{"references in tools", (*server).checkReferencesInTools},
		namedCheck{"a typed placeholder", (*server).checkTypedPlaceholder},
		namedCheck{"overflow", (*server).checkOverflowWording},
		namedCheck{"request id", func(s *server) {
			expect(s.t, "length", len(s.chat(oneWord).Header.Get("X-Request-Id")), 32)
		}},
		namedCheck{"Windows-1252", (*server).checkWindows1252},
		namedCheck{"TIFF", (*server).checkTIFF},
		namedCheck{"order of logprobs", (*server).checkLogprobOrder},
		namedCheck{"tokens join to the text", (*server).checkTokensJoin},
		namedCheck{"no alternative is lost", (*server).checkAlternativesThatSpellAlike},
	)
}

var oneWord = ask("Hello").with(body{"max_tokens": 1})

// postJSON returns the reply to a request that must succeed.
func (s *server) postJSON(path string, request body) gjson.Result {
	s.t.Helper()
	status, text := s.post(path, request.String())
	if status != http.StatusOK {
		s.t.Fatalf("%s: status %d: %s", path, status, text)
	}
	return gjson.Parse(text)
}

// answersLast is a template that takes a message's text for the answer to its calls.
// So it prints that text after their results, and ends the turn there.
const answersLast = `{{ bos_token }}<|turn>user
{{ messages[0].content }}<turn|>
<|turn>model
{% for m in messages[1:] if m.role == 'assistant' %}
{%- for call in m.tool_calls or [] -%}
<|tool_call>call:{{ call.function.name }}{city:<|"|>{{ call.function.arguments.city }}<|"|>}<tool_call|>
{%- for result in messages if result.tool_call_id == call.id -%}
<|tool_response>response:{{ call.function.name }}{value:<|"|>{{ result.content }}<|"|>}<tool_response|>
{%- endfor %}{% endfor %}
{{- m.content }}{{ '<turn|>\n' if m.content and m.tool_calls else '' }}
{%- endfor %}`

func (s *server) checkTextBeforeACall() {
	w := wish{question: romeQuestion, tools: []body{weatherFunction}, past: &pastCall{text: "Let me look.", result: "3 C"}}
	const turn = "<|turn>model\nLet me look.<|tool_call>call:get_weather{city:<|\"|>Rome<|\"|>}<tool_call|>" +
		"<|tool_response>response:get_weather{value:<|\"|>3 C<|\"|>}<tool_response|>"
	// The model's own template prints the text first, and must still get one message.
	for _, template := range []body{{"chat_template": answersLast}, {}} {
		if prompt := s.promptOf(w.chat().with(template)); !strings.HasSuffix(prompt, turn) {
			s.t.Errorf("the prompt is %q", prompt)
		}
		s.expectEach(writing(template), w, "The tool says: 3 C", "")
	}
}

func (s *server) checkReferencesInTools() {
	const schema = `{"type": "object", "properties": {"f": %s}, "$defs": {
		"F": {"type": "object", "description": "Any.", "properties": {"q": {"type": "string"}}},
		"Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}}}}`
	const fields = `properties:{q:{type:<|"|>STRING<|"|>}},type:<|"|>OBJECT<|"|>}`
	asking := func(property string) body {
		return wish{question: "Hi", tools: []body{{"name": "t", "parameters": json.RawMessage(fmt.Sprintf(schema, property))}}}.chat()
	}
	for property, want := range map[string]string{
		`{"$ref": "#/$defs/F"}`: `f:{description:<|"|>Any.<|"|>,` + fields,
		`{"allOf": [{"$ref": "#/$defs/F"}], "description": "Own."}`: `f:{description:<|"|>Own.<|"|>,` + fields,
		`{"anyOf": [{"$ref": "#/$defs/F"}, {"type": "null"}]}`:      `f:{description:<|"|>Any.<|"|>,` + fields,
		`{"type": "array", "items": {"$ref": "#/$defs/F"}}`:         `f:{items:{description:<|"|>Any.<|"|>,` + fields,
		`{"$ref": "#/$defs/Tree"}`:                                  `f:{properties:{left:{type:<|"|>OBJECT<|"|>}},`,
	} {
		if prompt := s.promptOf(asking(property)); !strings.Contains(prompt, want) {
			s.t.Errorf("%s gave %s", property, prompt)
		}
	}
	// A template that prints the whole schema gets it as it was sent.
	printed := s.promptOf(asking(`{"$ref": "#/$defs/F"}`).with(body{"chat_template": "{{ tools | tojson }}"}))
	expect(s.t, "the reference", gjson.Get(printed, `0.function.parameters.properties.f`).Raw, `{"$ref": "#/$defs/F"}`)
}

// redSquareURL returns the data: URL of a PNG.
func redSquareURL(t testing.TB) string {
	return gjson.Get(askAboutSquare(t, 128, 128, red).String(), "messages.0.content.0.image_url.url").Str
}

func (s *server) checkTypedPlaceholder() {
	const before, after = "A <|image|> is typed.", "So is <|image|>. What is in the image?"
	url := redSquareURL(s.t)
	turns := func(image body) []body {
		return []body{{"role": "user", "content": []body{{"type": "text", "text": before}, image, {"type": "text", "text": after}}}}
	}
	chat := oneWord.with(body{"messages": turns(body{"type": "image_url", "image_url": body{"url": url}})})
	prompt := s.promptOf(chat)
	if !strings.Contains(prompt, before+"<|image>") || !strings.Contains(prompt, "<image|>"+after) {
		s.t.Errorf("the image is not between the texts: %s", prompt)
	}
	s.chat(chat)
	s.postJSON(responsesAPI.path, body{"max_output_tokens": 1, "input": turns(body{"type": "input_image", "image_url": url})})
	s.postJSON(messagesAPI.path, body{"max_tokens": 1, "messages": turns(body{"type": "image", "source": body{"type": "url", "url": url}})})

	pieces := s.postJSON("/tokenize", ask(before).with(body{"return_token_strs": true})).Get("token_strs")
	expect(s.t, "an image's token in "+pieces.Raw, pieces.Get(`#(=="<|image|>")`).Exists(), false)
}

func (s *server) checkOverflowWording() {
	const wording = "maximum context length is 8192 tokens. However, you requested %d output tokens and your prompt contains %d input tokens, for a total of %d tokens."
	tokens := s.chat(oneWord).PromptTokens
	s.expectRefusal(chatAPI.path, oneWord.with(body{"max_tokens": 9000}), fmt.Sprintf(wording, 9000, tokens, 9000+tokens))
	s.expectRefusal("/v1/completions", body{"prompt": slices.Repeat([]int{7}, 8200), "max_tokens": 2}, fmt.Sprintf(wording, 2, 8200, 8202))
	for _, api := range everyAPI {
		s.expectRefusal(api.path, api.write(wish{question: strings.Repeat("7", 9000)}), "your prompt contains 90")
		s.expectRefusal(api.path, api.write(wish{question: strings.Repeat("7", 1<<20)}), "your prompt contains at least ")
	}
}

func (s *server) checkWindows1252() {
	for _, api := range everyAPI {
		status, text := s.post(api.path, strings.Replace(api.write(wish{question: "café"}).String(), "é", "\xE9", 1))
		if status != http.StatusBadRequest || !strings.Contains(text, "UTF-8") || !strings.Contains(text, "0xE9") {
			s.t.Errorf("%s: status %d: %s", api.path, status, text)
		}
	}
}

func (s *server) checkTIFF() {
	url := redSquareURL(s.t)
	_, encoded, _ := strings.Cut(url, ",")
	picture, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	must(s.t, err)
	var file bytes.Buffer
	must(s.t, tiff.Encode(&file, picture, &tiff.Options{Compression: tiff.Deflate}))
	asPNG := askAboutSquare(s.t, 128, 128, red)
	var asTIFF body
	tiffURL := "data:image/tiff;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
	must(s.t, json.Unmarshal([]byte(strings.Replace(asPNG.String(), url, tiffURL, 1)), &asTIFF))
	expectSame(s.t, "the same picture", s.chat(asTIFF), s.chat(asPNG))
}
