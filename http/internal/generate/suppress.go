package generate

import (
	"fmt"
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// readSuppressed returns suppress_tokens as bad words of one token each. An id that the model
// lacks can never be picked, and is left out.
func (m *Model) readSuppressed(config jsonvalue.Value) (words [][]int32, err error) {
	list := config.Get("suppress_tokens")
	if !list.IsNull() && list.Kind() != jsonvalue.Array {
		return nil, fmt.Errorf("suppress_tokens must be a list of token ids, not %.40s", list)
	}
	var tokens []int32
	for _, item := range list.Items() {
		token, isInt := item.Int()
		if !isInt {
			return nil, fmt.Errorf("suppress_tokens must hold token ids, not %.40s", item)
		}
		if token >= 0 && token < m.VocabularySize() {
			tokens = append(tokens, int32(token))
		}
	}
	slices.Sort(tokens)
	tokens = slices.Compact(tokens)
	if len(tokens) > 0 && len(tokens) == m.VocabularySize() {
		return nil, fmt.Errorf("suppress_tokens lists all %d tokens; leave some out", len(tokens))
	}
	return slices.Collect(slices.Chunk(tokens, 1)), nil
}

// unusedKeys are the keys of generation_config.json that steer the picks of transformers and
// not those of troupe or vLLM. Each has the number, if any, with which it does nothing.
var unusedKeys = []struct {
	name    string
	neutral float64
}{
	{"begin_suppress_tokens", 0}, {"bad_words_ids", 0}, {"sequence_bias", 0}, {"stop_strings", 0}, {"no_repeat_ngram_size", 0},
	{"min_length", 0}, {"min_new_tokens", 0}, {"forced_bos_token_id", -1}, {"forced_eos_token_id", -1}, {"num_beams", 1},
	{"typical_p", 1}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}, {"top_h", 0}, {"guidance_scale", 1}, {"exponential_decay_length_penalty", 0},
}

// noteUnusedKeys tells of settings in a generation config that would change the answers of transformers.
func (m *Model) noteUnusedKeys(config jsonvalue.Value) {
	var unused []string
	for _, key := range unusedKeys {
		value := config.Get(key.name)
		number, isNumber := value.Float()
		if isNumber && number != key.neutral || len(value.Items()) > 0 || value.Kind() == jsonvalue.String {
			unused = append(unused, key.name)
		}
	}
	if len(unused) > 0 {
		m.notices = append(m.notices, "the generation config's "+strings.Join(unused, ", ")+" will not be used, as in vLLM; "+
			"a request may set stop, bad_words, logit_bias and min_tokens")
	}
}
