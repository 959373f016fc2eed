package openai

import (
	"strings"
	"unicode/utf8"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

// This file has the logprobs of /v1/completions, whose tokens join to the text.

// scoredText is the tokens that one choice of a chunk or of a reply covers.
type scoredText struct {
	scorer
	// echoed is the prompt's text, if it comes before the output.
	echoed string
	// first is an echoed prompt's first token, which has no score. It may be empty.
	first []int32
	// prompt has the rest of an echoed prompt.
	prompt []messages.Score
	// output has the generated tokens.
	output []messages.Score
	// keepSpecial means that the output's text has its special tokens.
	keepSpecial bool
	// finish is how the choice ended after these tokens, or nil.
	finish *generate.Finish
}

// cursor is a place in a choice's text.
type cursor struct {
	// decoder has seen the tokens before it.
	decoder tokenizer.Decoder
	// offset counts the characters before it.
	offset int
	// echoedBytes is how much of the echoed prompt lies before it.
	echoedBytes int
}

// placedToken is a token and its part of the text.
type placedToken struct {
	// start is where its text starts.
	start cursor
	id    int32
	text  string
	// score is nil for a prompt's first token.
	score *messages.Score
}

func (t scoredText) promptLen() int { return len(t.first) + len(t.prompt) }
func (t scoredText) len() int       { return t.promptLen() + len(t.output) }

// next returns the token at index, and moves at past it.
func (t scoredText) next(at *cursor, index int) placedToken {
	token := placedToken{start: *at}
	switch {
	case index < len(t.first):
		token.id = t.first[index]
	case index < t.promptLen():
		token.score = &t.prompt[index-len(t.first)]
	default:
		token.score = &t.output[index-t.promptLen()]
	}
	if token.score != nil {
		token.id = token.score.Token
	}
	if index < t.promptLen() {
		token.text = t.nextEchoed(at, token.id, index == t.promptLen()-1)
	} else {
		token.text = t.nextGenerated(at, token.id, t.finish != nil && index == t.len()-1)
	}
	at.offset += utf8.RuneCountInString(token.text)
	return token
}

// nextEchoed returns a prompt token's text. That lacks what the tokenizer has added to
// the client's text: a token such as <bos>, or a leading space.
func (t scoredText) nextEchoed(at *cursor, token int32, isLast bool) (text string) {
	at.decoder, text = at.decoder.Next(token)
	if isLast {
		text += at.decoder.Flush()
		at.decoder = t.newDecoder()
	}
	switch rest := t.echoed[at.echoedBytes:]; {
	case strings.HasPrefix(rest, text):
	case t.service.Tokenizer.IsSpecial(token):
		text = ""
	case strings.HasPrefix(rest, strings.TrimPrefix(text, " ")):
		text = strings.TrimPrefix(text, " ")
	}
	at.echoedBytes = min(at.echoedBytes+len(text), len(t.echoed))
	return text
}

// nextGenerated returns an output token's text. A stop token lies past the end of the
// text, so it keeps its spelling.
func (t scoredText) nextGenerated(at *cursor, token int32, isLast bool) (text string) {
	isStop := isLast && t.finish.Reason == messages.ReasonStop && t.finish.StopString == ""
	if isStop || t.keepSpecial || !t.service.Tokenizer.IsSpecial(token) {
		at.decoder, text = at.decoder.Next(token)
	}
	if isLast {
		text += at.decoder.Flush()
	}
	return text
}

// logprobs returns the shape for completions, and moves at past the text.
func (t scoredText) logprobs(at *cursor) wire.Object {
	start := *at
	for i := range t.len() {
		t.next(at, i)
	}
	// Each column walks over the tokens again as it is written.
	column := func(item func(placedToken) any) any {
		if t.len() == 0 {
			return nil
		}
		walk := start
		return wire.List{Len: t.len(), Item: func(i int) any { return item(t.next(&walk, i)) }}
	}
	return wire.Object{
		wire.Key("text_offset", column(func(token placedToken) any { return token.start.offset })),
		wire.Key("token_logprobs", column(func(token placedToken) any { return logprobOf(token.score) })),
		wire.Key("tokens", column(func(token placedToken) any { return t.name(token.id, token.text) })),
		wire.Key("top_logprobs", column(t.topByName)),
	}
}

func logprobOf(score *messages.Score) *float32 {
	if score == nil {
		return nil
	}
	return new(floor(score.Logprob))
}

// topByName lists the actual token and then the best ones by rank. A token whose name
// an earlier one has taken is listed by its id.
func (s scorer) topByName(token placedToken) any {
	if token.score == nil {
		return nil
	}
	top := wire.Map{wire.Key(s.name(token.id, token.text), floor(token.score.Logprob))}
	taken := map[string]bool{top[0].Key: true}
	for _, candidate := range token.score.Top {
		if candidate.Token == token.id {
			continue
		}
		name := s.name(candidate.Token, spell(token.start.decoder, candidate.Token))
		if taken[name] {
			name = idName(candidate.Token)
		}
		taken[name] = true
		top = append(top, wire.Key(name, floor(candidate.Logprob)))
	}
	return top
}
