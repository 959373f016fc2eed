package openai

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/messages"
)

// lowestLogprob stands for minus infinity, which JSON lacks.
const lowestLogprob = -9999

// scorer writes log-probabilities.
type scorer struct {
	service     *generate.Service
	namesAreIDs bool
}

func floor(logprob float32) float32 {
	if logprob >= lowestLogprob {
		return logprob
	}
	return lowestLogprob
}

func (s scorer) text(token int32) string {
	return strings.ToValidUTF8(s.service.Tokenizer.Bytes(token), "\uFFFD")
}

func (s scorer) name(token int32) string {
	if s.namesAreIDs {
		return "token_id:" + strconv.Itoa(int(token))
	}
	return s.text(token)
}

type chatLogprob struct {
	chatCandidate
	Top []chatCandidate `json:"top_logprobs"`
}

type chatCandidate struct {
	Token   string  `json:"token"`
	Logprob float32 `json:"logprob"`
	// Bytes are the token's own, which may be part of a character.
	Bytes []int `json:"bytes"`
}

// chatLogprobs returns nil if there are no scores.
func (s scorer) chatLogprobs(scores []messages.Score) any {
	if len(scores) == 0 {
		return nil
	}
	content := wire.List{Len: len(scores), Item: func(i int) any { return s.chatLogprob(scores[i]) }}
	return wire.Object{wire.Key("content", content)}
}

func (s scorer) chatLogprob(score messages.Score) chatLogprob {
	logprob := chatLogprob{s.chatCandidate(score.Token, score.Logprob), make([]chatCandidate, len(score.Top))}
	for i, top := range score.Top {
		logprob.Top[i] = s.chatCandidate(top.Token, top.Logprob)
	}
	return logprob
}

func (s scorer) chatCandidate(token int32, logprob float32) chatCandidate {
	text := s.service.Tokenizer.Bytes(token)
	bytes := make([]int, len(text))
	for i := range bytes {
		bytes[i] = int(text[i])
	}
	return chatCandidate{s.name(token), floor(logprob), bytes}
}

// scoredText is the tokens that a completion's logprobs cover.
type scoredText struct {
	// first is an echoed prompt's first token, which has no score. It may be empty.
	first []int32
	// prompt has the rest of an echoed prompt.
	prompt, output []messages.Score
}

func (t scoredText) len() int { return len(t.first) + len(t.prompt) + len(t.output) }

// at returns a token and its score, which may be nil.
func (t scoredText) at(index int) (int32, *messages.Score) {
	if index < len(t.first) {
		return t.first[index], nil
	}
	index -= len(t.first)
	if index < len(t.prompt) {
		return t.prompt[index].Token, &t.prompt[index]
	}
	score := &t.output[index-len(t.prompt)]
	return score.Token, score
}

// textLogprobs returns the shape for completions. Writing it moves offset, which
// counts characters, past the text.
func (s scorer) textLogprobs(text scoredText, offset *int) wire.Object {
	column := func(item func(int32, *messages.Score) any) any {
		if text.len() == 0 {
			return nil
		}
		return wire.List{Len: text.len(), Item: func(i int) any { return item(text.at(i)) }}
	}
	return wire.Object{
		wire.Key("text_offset", column(func(token int32, _ *messages.Score) any { return s.advance(offset, token) })),
		wire.Key("token_logprobs", column(func(_ int32, score *messages.Score) any { return logprobOf(score) })),
		wire.Key("tokens", column(func(token int32, _ *messages.Score) any { return s.name(token) })),
		wire.Key("top_logprobs", column(func(_ int32, score *messages.Score) any { return s.topByName(score) })),
	}
}

// advance moves offset past a token, and returns where that starts.
func (s scorer) advance(offset *int, token int32) int {
	start := *offset
	for _, char := range []byte(s.service.Tokenizer.Bytes(token)) {
		if utf8.RuneStart(char) {
			*offset++
		}
	}
	return start
}

func logprobOf(score *messages.Score) *float32 {
	if score == nil {
		return nil
	}
	return new(floor(score.Logprob))
}

// topByName lists the best tokens and the actual one.
func (s scorer) topByName(score *messages.Score) map[string]float32 {
	if score == nil {
		return nil
	}
	top := make(map[string]float32, len(score.Top)+1)
	// Parts of characters share a name; the likeliest keeps it.
	for _, candidate := range append(slices.Clip(score.Top), messages.Candidate{Token: score.Token, Logprob: score.Logprob}) {
		name := s.name(candidate.Token)
		if _, taken := top[name]; !taken {
			top[name] = floor(candidate.Logprob)
		}
	}
	return top
}

type promptCandidate struct {
	Logprob float32 `json:"logprob"`
	Rank    int32   `json:"rank"`
	Token   string  `json:"decoded_token"`
}

// promptLogprobs has null for the first token, and for each other the candidates
// by id. It is nil unless wanted.
func (s scorer) promptLogprobs(wanted bool, scores []messages.Score) any {
	if !wanted {
		return nil
	}
	return wire.List{Len: 1 + len(scores), Item: func(position int) any {
		if position == 0 {
			return nil
		}
		return s.promptCandidates(scores[position-1])
	}}
}

func (s scorer) promptCandidates(score messages.Score) map[int32]promptCandidate {
	candidates := make(map[int32]promptCandidate, len(score.Top)+1)
	candidates[score.Token] = promptCandidate{floor(score.Logprob), score.Rank, s.text(score.Token)}
	for i, top := range score.Top {
		candidates[top.Token] = promptCandidate{floor(top.Logprob), int32(i + 1), s.text(top.Token)}
	}
	return candidates
}
