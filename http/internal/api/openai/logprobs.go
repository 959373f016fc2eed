package openai

import (
	"strconv"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
	"troupe/http/internal/text/tokenizer"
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

// spell returns the text that token adds after the tokens that decoder has seen. So of
// the tokens that share a character, the last has all of it and the others have "".
func spell(decoder tokenizer.Decoder, token int32) string {
	_, text := decoder.Next(token)
	return text
}

func (s scorer) newDecoder() tokenizer.Decoder { return s.service.Tokenizer.NewDecoder(false) }

// name returns what stands for a token that has the given text.
func (s scorer) name(token int32, text string) string {
	if s.namesAreIDs {
		return idName(token)
	}
	return text
}

func idName(token int32) string { return "token_id:" + strconv.Itoa(int(token)) }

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

// chatLogprobs returns nil if delta has no scores. Writing the result moves decoder,
// which is the choice's, past their tokens.
func (s scorer) chatLogprobs(delta generate.Delta, decoder *tokenizer.Decoder) any {
	if len(delta.Scores) == 0 {
		return nil
	}
	content := wire.List{Len: len(delta.Scores), Item: func(i int) any {
		return s.chatLogprob(delta.Scores[i], decoder, delta.Finish != nil && i == len(delta.Scores)-1)
	}}
	return wire.Object{wire.Key("content", content)}
}

func (s scorer) chatLogprob(score messages.Score, decoder *tokenizer.Decoder, isLast bool) chatLogprob {
	top := make([]chatCandidate, len(score.Top))
	after, text := decoder.Next(score.Token)
	if isLast {
		text += after.Flush()
	}
	for i, candidate := range score.Top {
		if candidate.Token == score.Token {
			top[i] = s.chatCandidate(candidate.Token, text, candidate.Logprob)
		} else {
			top[i] = s.chatCandidate(candidate.Token, spell(*decoder, candidate.Token), candidate.Logprob)
		}
	}
	*decoder = after
	return chatLogprob{s.chatCandidate(score.Token, text, score.Logprob), top}
}

func (s scorer) chatCandidate(token int32, text string, logprob float32) chatCandidate {
	own := s.service.Tokenizer.Bytes(token)
	bytes := make([]int, len(own))
	for i := range bytes {
		bytes[i] = int(own[i])
	}
	return chatCandidate{s.name(token, text), floor(logprob), bytes}
}

type promptCandidate struct {
	Logprob float32 `json:"logprob"`
	Rank    int32   `json:"rank"`
	Token   string  `json:"decoded_token"`
}

// promptLogprobs has null for the prompt's first token, and for each other the
// candidates by id. It is nil unless wanted.
func (s scorer) promptLogprobs(wanted bool, delta generate.Delta) any {
	if !wanted {
		return nil
	}
	decoder, _ := s.newDecoder().Next(delta.Prompt[0])
	return wire.List{Len: 1 + len(delta.PromptScores), Item: func(position int) any {
		if position == 0 {
			return nil
		}
		score := delta.PromptScores[position-1]
		candidates := promptCandidates(score, decoder)
		decoder, _ = decoder.Next(score.Token)
		return candidates
	}}
}

// promptCandidates lists the actual token and then the best ones by rank. Clients take
// the first entry for the actual token.
func promptCandidates(score messages.Score, before tokenizer.Decoder) wire.Map {
	entry := func(token int32, logprob float32, rank int32) wire.Member {
		return wire.Key(strconv.Itoa(int(token)), promptCandidate{floor(logprob), rank, spell(before, token)})
	}
	candidates := wire.Map{entry(score.Token, score.Logprob, score.Rank)}
	for i, top := range score.Top {
		if top.Token == score.Token {
			candidates[0] = entry(top.Token, top.Logprob, int32(i+1))
		} else {
			candidates = append(candidates, entry(top.Token, top.Logprob, int32(i+1)))
		}
	}
	return candidates
}
