package e2e

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// entries returns an object's keys and values in the order in which they were sent.
func entries(object gjson.Result) (keys []string, values []gjson.Result) {
	for key, value := range object.ForEach {
		keys = append(keys, key.Str)
		values = append(values, value)
	}
	return keys, values
}

func (s *server) checkLogprobOrder() {
	const text = "The queen counts 12 green apples."
	scoring := body{"max_tokens": 1, "temperature": 0, "prompt_logprobs": 5, "return_token_ids": true}
	completion := s.postJSON("/v1/completions", scoring.with(body{"prompt": text, "echo": true, "logprobs": 5})).Get("choices.0")
	for _, reply := range []gjson.Result{completion, s.postJSON(chatAPI.path, ask(text).with(scoring))} {
		for at, candidates := range reply.Get("prompt_logprobs").Array()[1:] {
			ids, scores := entries(candidates)
			expect(s.t, "the first of "+candidates.Raw, ids[0], reply.Get("prompt_token_ids").Array()[at+1].Raw)
			byRank := func(a, b gjson.Result) int { return int(a.Get("rank").Int() - b.Get("rank").Int()) }
			expect(s.t, "the rest of "+candidates.Raw+" are by rank", slices.IsSortedFunc(scores[1:], byRank), true)
		}
	}
	logprobs := completion.Get("logprobs")
	for at, candidates := range logprobs.Get("top_logprobs").Array()[1:] {
		names, scores := entries(candidates)
		expect(s.t, "the first name", names[0], logprobs.Get("tokens").Array()[at+1].Str)
		expect(s.t, "the first score", scores[0].Raw, logprobs.Get("token_logprobs").Array()[at+1].Raw)
		for i := 2; i < len(scores); i++ {
			expect(s.t, "the rest of "+candidates.Raw+" fall", scores[i].Num <= scores[i-1].Num, true)
		}
	}
}

// joinedChoice returns a field of the first choice, from a whole reply or all the
// chunks of a stream.
func (s *server) joinedChoice(path string, request body) func(field string) []gjson.Result {
	_, text := s.post(path, request.String())
	return func(field string) (values []gjson.Result) {
		for line := range strings.Lines(text) {
			values = append(values, gjson.Get(strings.TrimPrefix(line, "data: "), "choices.0."+field).Array()...)
		}
		return values
	}
}

func stringsOf(values []gjson.Result) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.Str)
	}
	return texts
}

func (s *server) checkTokensJoin() {
	// The test model spells this character with three byte tokens, after <bos>.
	cat := s.postJSON("/tokenize", body{"prompt": "猫"}).Get("tokens").Value().([]any)
	expect(s.t, "tokens", len(cat), 4)
	for _, streamed := range []bool{false, true} {
		base := body{"stream": streamed, "temperature": 0, "guided_regex": "é猫!"}
		for _, prompt := range []any{"a 猫", "<bos>猫 b", cat, cat[:3], slices.Concat(cat, cat[1:2], cat[1:])} {
			field := s.joinedChoice("/v1/completions", base.with(body{"prompt": prompt, "echo": true, "logprobs": 1}))
			text, tokens := strings.Join(stringsOf(field("text")), ""), stringsOf(field("logprobs.tokens"))
			// The last token is the one that stopped the reply.
			expect(s.t, fmt.Sprintf("%q joined", tokens), strings.Join(tokens[:len(tokens)-1], ""), text)
			for i, offset := range field("logprobs.text_offset") {
				expect(s.t, fmt.Sprintf("offset %d of %q", i, tokens), int(offset.Int()), utf8.RuneCountInString(strings.Join(tokens[:i], "")))
			}
		}
		field := s.joinedChoice(chatAPI.path, ask("Hello").with(base).with(body{"logprobs": true, "guided_regex": "猫"}))
		expect(s.t, "in chat", fmt.Sprintf("%q", stringsOf(field("logprobs.content.#.token"))[:3]), `["" "" "猫"]`)
		expect(s.t, "their bytes", fmt.Sprint(field("logprobs.content.#.bytes")[:3]), "[[231] [140] [171]]")
	}
	scores := s.postJSON("/v1/completions", body{"prompt": "猫", "max_tokens": 1, "prompt_logprobs": 0}).Get("choices.0.prompt_logprobs")
	expect(s.t, "in prompt_logprobs", scores.Get("#.*.decoded_token").Raw, `["","","猫"]`)
}

func (s *server) checkAlternativesThatSpellAlike() {
	// Between the bytes of a character, most of the likeliest tokens are parts of one too.
	request := body{"prompt": "Repeat: 猫東🦊 é", "echo": true, "logprobs": 20, "max_tokens": 0}
	const path = "choices.0.logprobs.top_logprobs"
	byID := s.postJSON("/v1/completions", request.with(body{"return_tokens_as_token_ids": true})).Get(path).Array()
	byName := s.postJSON("/v1/completions", request).Get(path)
	for at, candidates := range byName.Array() {
		expect(s.t, fmt.Sprint("names at ", at), len(candidates.Map()), len(byID[at].Map()))
	}
	expect(s.t, "some are listed by id", strings.Contains(byName.Raw, "token_id:"), true)
}
