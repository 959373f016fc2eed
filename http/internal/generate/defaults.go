package generate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/messages"
)

// defaults are what generation_config.json gives a request that does not say.
type defaults struct {
	sampling messages.Sampling
	// maxTokens is 0 if there is no default.
	maxTokens int
	endTokens []int32
	// suppressed has a word of one token for each token that is never picked.
	suppressed [][]int32
}

func (m *Model) loadDefaults() error {
	own, err := readGenerationConfig(m.config.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	chosen, err := m.chooseGenerationConfig(own)
	if err != nil {
		return err
	}
	numbers := &configNumbers{config: chosen}
	m.defaults.sampling = m.readDistribution(numbers, messages.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1})
	m.defaults.maxTokens = numbers.Int("max_new_tokens", 0, 1)
	// These belong to the model, so they hold under any --generation-config that does not replace them.
	m.defaults.suppressed, err = m.readSuppressed(overlay(own, chosen))
	if err = cmp.Or(numbers.err, err); err != nil {
		return fmt.Errorf("in generation_config.json or --override-generation-config, %w", err)
	}
	m.noteUnusedKeys(chosen)
	m.defaults.endTokens = m.endTokens(own, chosen)
	return nil
}

func readGenerationConfig(dir string) (jsonvalue.Value, error) {
	return jsonvalue.ReadFile(filepath.Join(dir, "generation_config.json"))
}

func (m *Model) chooseGenerationConfig(own jsonvalue.Value) (chosen jsonvalue.Value, err error) {
	switch source := cmp.Or(m.config.GenerationConfig, "auto"); source {
	case "auto":
		chosen = own
	case "vllm":
	default:
		if chosen, err = readGenerationConfig(source); err != nil {
			return chosen, fmt.Errorf("--generation-config must be auto, vllm or a folder with generation_config.json: %w", err)
		}
	}
	override, err := flagObject("--override-generation-config", m.config.OverrideGenerationConfig)
	return overlay(chosen, override), err
}

// overlay returns base with the members of top that are not null.
func overlay(base, top jsonvalue.Value) jsonvalue.Value {
	members := slices.Clone(base.Members())
	for _, member := range top.Members() {
		if !member.Value.IsNull() {
			members = append(members, member)
		}
	}
	return jsonvalue.NewObject(members...)
}

// endTokens joins every source's ids. The model's own count whichever config
// gives the sampling defaults, since a turn would not end without them.
func (m *Model) endTokens(configs ...jsonvalue.Value) []int32 {
	tokens := append([]int32{m.mainEndToken}, m.config.Model.EndTokens...)
	for _, config := range configs {
		ids := config.Get("eos_token_id")
		for _, id := range append([]jsonvalue.Value{ids}, ids.Items()...) {
			if token, ok := id.Int(); ok && token <= math.MaxInt32 {
				tokens = append(tokens, int32(token))
			}
		}
	}
	slices.Sort(tokens)
	return slices.DeleteFunc(slices.Compact(tokens), func(token int32) bool { return !m.HasToken(token) })
}

// HasToken reports whether the model has the token id.
func (m *Model) HasToken(token int32) bool { return token >= 0 && int(token) < m.VocabularySize() }
