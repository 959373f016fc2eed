package read

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/budget"
	"troupe/http/internal/generate"
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// unsupported are vLLM's fields that would change the answer, with what to do.
var unsupported = [][2]string{
	{"use_beam_search", "sample with n instead"},
	{"logits_processors", "use logit_bias, bad_words or structured_outputs"},
	{"prompt_embeds", "send text or token ids"},
	{"logprob_token_ids", "use the top logprobs"},
	{"repetition_detection", "use repetition_penalty and max_tokens"},
}

// Options reads the sampling fields of a body.
func Options(m *generate.Model, x *wire.Exchange) generate.Options {
	body := x.Body
	for _, field := range unsupported {
		body.Get(field[0]).Refuse(field[1])
	}
	o := generate.Options{
		Sampling:    m.Distribution(bodyNumbers{body}),
		Choices:     1,
		Format:      readOwnFormat(body),
		IgnoreEnd:   body.Get("ignore_eos").Bool(false),
		KeepStop:    body.Get("include_stop_str_in_output").Bool(false),
		KeepSpecial: !body.Get("skip_special_tokens").Bool(true),
		Truncation:  readTruncation(body),
		CacheSalt:   body.Get("cache_salt").NotEmpty().ShortText(maxSaltBytes),
		Priority:    readPriority(m, body.Get("priority")),
	}
	thinking := body.Get("thinking_token_budget")
	ThinkingBudget(&o, thinking)
	if o.ThinkingTokens != nil && !m.CanBoundThinking() {
		thinking.Fail("needs a server started with the model's --reasoning-parser; leave it out")
	}
	seed := body.Get("seed").Int(-1, math.MinInt, math.MaxInt)
	o.Seeded = seed != -1

	s := &o.Sampling
	s.Seed = uint64(seed)
	s.FrequencyPenalty = float32(body.Get("frequency_penalty").Float(0, -2, 2))
	s.PresencePenalty = float32(body.Get("presence_penalty").Float(0, -2, 2))
	s.MinTokens = body.Get("min_tokens").Int(0, 0, math.MaxInt)
	s.StopTokens = Tokens(m, body.Get("stop_token_ids"), maxStopTokens)
	s.Allowed = Tokens(m, body.Get("allowed_token_ids").NotEmpty(), m.VocabularySize())
	s.Bias = readBias(m, body.Get("logit_bias"))
	s.BadWords = readBadWords(x.Working(), m, body.Get("bad_words"))
	return o
}

// MaxTokens reads the limit on the output.
func MaxTokens(o *generate.Options, field *wire.Field) {
	o.MaxTokens = field.Int(0, 1, math.MaxInt)
	o.MaxTokensField = field.Param()
}

// ThinkingBudget reads the limit on the reasoning. -1 is no limit.
func ThinkingBudget(o *generate.Options, field *wire.Field) {
	if tokens := field.Int(-1, -1, math.MaxInt); tokens >= 0 {
		o.ThinkingTokens = &tokens
	}
}

// Choices reads n.
func Choices(o *generate.Options, field *wire.Field) {
	o.Choices = field.Int(1, 1, math.MaxInt)
	if o.Choices > generate.MaxChoices {
		field.Fail("is %d, over the limit of %d; ask for fewer choices", o.Choices, generate.MaxChoices)
	}
	if o.Choices > 1 && o.Sampling.Temperature == 0 {
		field.Fail("must be 1 when temperature is 0, since every choice would be the same; raise temperature")
	}
}

// Stops reads one stop string or a list of them.
func Stops(o *generate.Options, field *wire.Field) {
	if field.Is(jsonvalue.String) {
		o.Stops = []string{field.NotEmpty().ShortText(maxStopBytes)}
		return
	}
	for stop := range field.Items(maxStops) {
		o.Stops = append(o.Stops, stop.Required().NotEmpty().ShortText(maxStopBytes))
	}
	if bytes := len(strings.Join(o.Stops, "")); bytes > maxAllStopBytes {
		field.Fail("has %d bytes in all, over the limit of %d; send fewer or shorter strings", bytes, maxAllStopBytes)
	}
}

// Scoring reads how many alternatives to list; -1 asks for all.
func Scoring(m *generate.Model, field *wire.Field) messages.Scoring {
	top := field.Int(0, -1, math.MaxInt)
	if top == -1 || top > m.VocabularySize() {
		top = m.VocabularySize()
	}
	if limit := m.MaxLogprobs(); limit >= 0 && top > limit {
		field.Fail("asks for more alternatives than the limit of %d; lower it or raise --max-logprobs", limit)
	}
	return messages.Scoring{Wanted: field.Set(), Top: top}
}

// Tokens reads a list of at most limit token ids.
func Tokens(m *generate.Model, field *wire.Field, limit int) []int32 {
	var tokens []int32
	for id := range field.Items(limit) {
		tokens = append(tokens, int32(id.Required().Int(0, 0, m.VocabularySize()-1)))
	}
	return tokens
}

func readBias(m *generate.Model, field *wire.Field) []messages.TokenBias {
	var biases []messages.TokenBias
	for key, bias := range field.Members(m.VocabularySize()) {
		token, err := strconv.ParseInt(strings.TrimSpace(key), 10, 32)
		if err != nil || !m.HasToken(int32(token)) {
			field.Fail("has the key %.40q; use token ids from 0 to %d", key, m.VocabularySize()-1)
		}
		value := min(max(bias.Float(0, math.Inf(-1), math.Inf(1)), -largestBias), largestBias)
		biases = append(biases, messages.TokenBias{Token: int32(token), Bias: float32(value)})
	}
	return biases
}

// readBadWords bans each word both at the start of a text and after a space.
func readBadWords(ctx context.Context, m *generate.Model, field *wire.Field) [][]int32 {
	var banned [][]int32
	for item := range field.Items(maxBadWords) {
		if budget.Yield(ctx) != nil {
			return nil // The next step finds that the client has left.
		}
		word := strings.TrimLeft(item.Required().NotEmpty().ShortText(maxBadWordSize), " ")
		for _, spelling := range []string{word, " " + word} {
			tokens := m.Tokenizer.Encode(spelling, false)
			if len(tokens) > 0 && m.HasToken(slices.Max(tokens)) {
				banned = append(banned, tokens)
			}
		}
	}
	return banned
}

func readTruncation(body *wire.Field) generate.Truncation {
	field := body.Get("truncate_prompt_tokens")
	tokens := field.Int(0, -1, math.MaxInt)
	if field.Set() && tokens == 0 {
		field.Fail("must be at least 1, or -1 to keep as much as fits")
	}
	return generate.Truncation{Tokens: tokens, KeepStart: body.Get("truncation_side").OneOf("left", "right") == "right"}
}

// bodyNumbers is a body as [generate.Numbers].
type bodyNumbers struct{ body *wire.Field }

func (n bodyNumbers) Float(name string, unset, low, high float64) float64 {
	return n.body.Get(name).Float(unset, low, high)
}

func (n bodyNumbers) Int(name string, unset, low int) int {
	return n.body.Get(name).Int(unset, low, math.MaxInt)
}

func (n bodyNumbers) Fail(name, message string) { n.body.Get(name).Fail("%s", message) }
