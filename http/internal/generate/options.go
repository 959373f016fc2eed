package generate

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// Options say how to generate. ReadOptions fills those that every API spells
// alike; a handler adds the rest.
type Options struct {
	Sampling messages.Sampling
	Choices  int
	// MaxTokens is the client's limit, and MaxTokensField names it. Without one
	// it is 0, and DefaultMaxTokens, unless 0, applies as far as it fits.
	MaxTokens, DefaultMaxTokens int
	MaxTokensField              string
	Stops                       []string
	// Format is nil for free text.
	Format        *Format
	HideReasoning bool
	// KeepsText means that a stream repeats all its text at its end.
	KeepsText bool

	seeded, ignoreEnd     bool
	keepStop, keepSpecial bool
	truncation            truncation
	cacheSalt             string
	priority              int
}

// unsupported are vLLM's fields that would change the answer, with what to do.
var unsupported = [][2]string{
	{"use_beam_search", "sample with n instead"},
	{"logits_processors", "use logit_bias, bad_words or structured_outputs"},
	{"prompt_embeds", "send text or token ids"},
	{"logprob_token_ids", "use the top logprobs"},
	{"thinking_token_budget", "bound the whole reply with max_tokens"},
	{"repetition_detection", "use repetition_penalty and max_tokens"},
}

// ReadOptions reads the sampling fields of a body.
func (m *Model) ReadOptions(x *wire.Exchange) Options {
	body := x.Body
	for _, field := range unsupported {
		body.Get(field[0]).Refuse(field[1])
	}
	o := Options{
		Sampling:    m.readDistribution(body, m.defaults.sampling),
		Choices:     1,
		Format:      readStructuredOutputs(body.Get("structured_outputs")),
		ignoreEnd:   body.Get("ignore_eos").Bool(false),
		keepStop:    body.Get("include_stop_str_in_output").Bool(false),
		keepSpecial: !body.Get("skip_special_tokens").Bool(true),
		truncation:  readTruncation(body),
		cacheSalt:   body.Get("cache_salt").NotEmpty().ShortText(maxSaltBytes),
	}
	if priority := body.Get("priority").Int(0, math.MinInt, math.MaxInt); m.config.PriorityScheduling {
		o.priority = priority
	}
	seed := body.Get("seed").Int(-1, math.MinInt, math.MaxInt)
	o.seeded = seed != -1

	s := &o.Sampling
	s.Seed = uint64(seed)
	s.FrequencyPenalty = float32(body.Get("frequency_penalty").Float(0, -2, 2))
	s.PresencePenalty = float32(body.Get("presence_penalty").Float(0, -2, 2))
	s.MinTokens = body.Get("min_tokens").Int(0, 0, math.MaxInt)
	s.StopTokens = m.ReadTokens(body.Get("stop_token_ids"), maxStopTokens)
	s.Allowed = m.ReadTokens(body.Get("allowed_token_ids").NotEmpty(), m.VocabularySize())
	s.Bias = m.readBias(body.Get("logit_bias"))
	s.BadWords = m.readBadWords(x.Working(), body.Get("bad_words"))
	return o
}

// Bounds that keep the sampler's float32 arithmetic finite.
const (
	lowestTemperature = 0.01
	smallestFactor    = 1e-6
	largestFactor     = 1e6
	largestBias       = 100
)

// readDistribution reads the fields that generation_config.json may also give.
func (m *Model) readDistribution(body *wire.Field, s messages.Sampling) messages.Sampling {
	temperature := body.Get("temperature").Float(float64(s.Temperature), 0, largestFactor)
	if temperature > 0 {
		temperature = max(temperature, lowestTemperature)
	}
	topP := body.Get("top_p").Float(float64(s.TopP), 0, 1)
	if topP == 0 {
		body.Get("top_p").Fail("must be above 0; for the likeliest token, set temperature to 0")
	}
	s.Temperature, s.TopP = float32(temperature), float32(max(topP, smallestFactor))
	s.MinP = float32(body.Get("min_p").Float(float64(s.MinP), 0, 1))
	s.RepetitionPenalty = float32(body.Get("repetition_penalty").Float(float64(s.RepetitionPenalty), smallestFactor, largestFactor))
	if s.TopK = body.Get("top_k").Int(s.TopK, -1, math.MaxInt); s.TopK < 0 || s.TopK >= m.VocabularySize() {
		s.TopK = 0
	}
	return s
}

// ReadMaxTokens reads the limit on the output.
func (o *Options) ReadMaxTokens(field *wire.Field) {
	o.MaxTokens, o.MaxTokensField = field.Int(0, 1, math.MaxInt), field.Param()
}

// ReadChoices reads n.
func (o *Options) ReadChoices(field *wire.Field) {
	if o.Choices = field.Int(1, 1, math.MaxInt); o.Choices > MaxChoices {
		field.Fail("is %d, over the limit of %d; ask for fewer choices", o.Choices, MaxChoices)
	}
	if o.Choices > 1 && o.Sampling.Temperature == 0 {
		field.Fail("must be 1 when temperature is 0, since every choice would be the same; raise temperature")
	}
}

// ReadStops reads one stop string or a list of them.
func (o *Options) ReadStops(field *wire.Field) {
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

// ReadScoring reads how many alternatives to list; -1 asks for all.
func (m *Model) ReadScoring(field *wire.Field) messages.Scoring {
	top := field.Int(0, -1, math.MaxInt)
	if top == -1 || top > m.VocabularySize() {
		top = m.VocabularySize()
	}
	if limit := m.config.MaxLogprobs; limit >= 0 && top > limit {
		field.Fail("asks for more alternatives than the limit of %d; lower it or raise --max-logprobs", limit)
	}
	return messages.Scoring{Wanted: field.Set(), Top: top}
}

// ReadTokens reads a list of at most limit token ids.
func (m *Model) ReadTokens(field *wire.Field, limit int) []int32 {
	var tokens []int32
	for id := range field.Items(limit) {
		tokens = append(tokens, int32(id.Required().Int(0, 0, m.VocabularySize()-1)))
	}
	return tokens
}

func (m *Model) readBias(field *wire.Field) []messages.TokenBias {
	var biases []messages.TokenBias
	for key, bias := range field.Members(m.VocabularySize()) {
		token, err := strconv.ParseInt(strings.TrimSpace(key), 10, 32)
		if err != nil || !m.hasToken(int32(token)) {
			field.Fail("has the key %.40q; use token ids from 0 to %d", key, m.VocabularySize()-1)
		}
		value := min(max(bias.Float(0, math.Inf(-1), math.Inf(1)), -largestBias), largestBias)
		biases = append(biases, messages.TokenBias{Token: int32(token), Bias: float32(value)})
	}
	return biases
}

// readBadWords bans each word both at the start of a text and after a space.
func (m *Model) readBadWords(ctx context.Context, field *wire.Field) [][]int32 {
	var banned [][]int32
	for item := range field.Items(maxBadWords) {
		if budget.Yield(ctx) != nil {
			return nil // The next step finds that the client has left.
		}
		word := strings.TrimLeft(item.Required().NotEmpty().ShortText(maxBadWordSize), " ")
		for _, spelling := range []string{word, " " + word} {
			tokens := m.Tokenizer.Encode(spelling, false)
			if len(tokens) > 0 && m.hasToken(slices.Max(tokens)) {
				banned = append(banned, tokens)
			}
		}
	}
	return banned
}
