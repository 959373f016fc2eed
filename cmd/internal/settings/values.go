package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"troupe/cmd/internal/flags"
	"troupe/messages"
)

const mostDraftTokens = 8

func (s *Settings) setContext(word string) error {
	if word == "-1" || strings.EqualFold(word, "auto") {
		return nil
	}
	tokens, err := flags.IntWithin(word, 2, mostTokens)
	if err == nil {
		s.ContextTokens = int(tokens)
	}
	return err
}

// scalar returns a JSON string's text, or any other value as it was written.
func scalar(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// tuningKeys are vLLM's keys of --speculative-config that change no output here.
var tuningKeys = []string{
	"draft_sample_method", "draft_tensor_parallel_size", "max_model_len", "enforce_eager", "code_revision",
	"disable_by_batch_size", "disable_padded_drafter_batch", "attention_backend", "moe_backend",
}

func (s *Settings) setSpeculation(fields map[string]json.RawMessage) error {
	var ignoredKeys []string
	var mistakes []error
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, value := strings.ReplaceAll(key, "-", "_"), scalar(fields[key])
		if name == "draft_sample_method" && value == "greedy" {
			continue
		}
		if slices.Contains(tuningKeys, name) {
			ignoredKeys = append(ignoredKeys, key)
		} else if err := s.setSpeculationKey(name, value); err != nil {
			mistakes = append(mistakes, err)
		}
	}
	if s.Drafter.Name == "" {
		mistakes = append(mistakes, errors.New(`add "model", the folder or hub id of the drafter, such as google/gemma-4-31B-it-assistant`))
	}
	if fields["num_speculative_tokens"] == nil && fields["num-speculative-tokens"] == nil {
		mistakes = append(mistakes, fmt.Errorf(`add "num_speculative_tokens", from 1 to %d`, mostDraftTokens))
	}
	if mistakes == nil && ignoredKeys != nil {
		return flags.Notice("ignores " + strings.Join(ignoredKeys, ", ") + ": the output is always that of a plain run")
	}
	return errors.Join(mistakes...)
}

func (s *Settings) setSpeculationKey(key, value string) error {
	switch key {
	case "model":
		s.Drafter.Name = value
	case "revision":
		s.Drafter.Revision = value
	case "method":
		if value != "mtp" && value != "gemma4_mtp" {
			return fmt.Errorf("method %q is not supported; use mtp", value)
		}
	case "num_speculative_tokens":
		drafts, err := flags.IntWithin(value, 1, mostDraftTokens)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		s.Setup().DraftTokens = int(drafts)
	default:
		return unknownKey(key, "model", "method", "num_speculative_tokens", "revision")
	}
	return nil
}

func unknownKey(key string, known ...string) error {
	return fmt.Errorf("the key %q is not supported; use %s", key, strings.Join(known, ", "))
}

// setMediaLimits accepts limits on audio and video, which every request meets.
func (s *Settings) setMediaLimits(fields map[string]json.RawMessage) error {
	return errors.Join(unknownKeys(fields, "image", "audio", "video"), s.setImageLimit(fields["image"]))
}

// unknownKeys refuses each key of fields that is not among the known ones.
func unknownKeys(fields map[string]json.RawMessage, known ...string) error {
	var mistakes []error
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(known, key) {
			mistakes = append(mistakes, unknownKey(key, known...))
		}
	}
	return errors.Join(mistakes...)
}

func (s *Settings) setImageLimit(limit json.RawMessage) error {
	var options struct{ Count json.RawMessage }
	if json.Unmarshal(limit, &options) == nil {
		limit = options.Count
	}
	if scalar(limit) == "" {
		return nil
	}
	images, err := flags.IntWithin(scalar(limit), 0, mostRequests)
	if err == nil {
		s.Text.MaxImages = int(images)
	}
	return err
}

func (s *Settings) setImageBudget(fields map[string]json.RawMessage) error {
	return errors.Join(unknownKeys(fields, "max_soft_tokens"), s.setSoftTokens(fields["max_soft_tokens"]))
}

func (s *Settings) setSoftTokens(value json.RawMessage) error {
	if value == nil {
		return nil
	}
	tokens, err := flags.ParseInt(scalar(value))
	if err != nil || !slices.Contains(messages.SoftTokenBudgets, int(tokens)) {
		return fmt.Errorf("max_soft_tokens is %s; use one of %v", value, messages.SoftTokenBudgets)
	}
	s.softTokens = int(tokens)
	return nil
}

func (s *Settings) setStructuredOutputs(fields map[string]json.RawMessage) error {
	var ignoredKeys []string
	var mistakes []error
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		var err error
		switch value := scalar(fields[key]); key {
		case "reasoning_parser":
			s.Text.ReasoningParser = cmp.Or(value, s.Text.ReasoningParser)
		case "disable_any_whitespace":
			s.Text.CompactJSON, err = parseSwitch(key, value)
		case "enable_in_reasoning":
			s.Text.FormatInReasoning, err = parseSwitch(key, value)
		case "backend", "disable_fallback", "disable_additional_properties":
			ignoredKeys = append(ignoredKeys, key)
		default:
			if value != "false" && value != "" {
				err = unknownKey(key, "reasoning_parser", "disable_any_whitespace", "enable_in_reasoning")
			}
		}
		mistakes = append(mistakes, err)
	}
	if err := errors.Join(mistakes...); err != nil || ignoredKeys == nil {
		return err
	}
	return flags.Notice("ignores " + strings.Join(ignoredKeys, ", ") +
		": troupe has one grammar engine, which adds no property to those that a schema lists unless the schema asks for more")
}

func parseSwitch(key, value string) (bool, error) {
	on, err := flags.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%s: %w", key, err)
	}
	return on, nil
}

func (s *Settings) setUnloggedPaths(list string) error {
	for path := range strings.SplitSeq(list, ",") {
		if path = strings.TrimSpace(path); path != "" {
			s.API.UnloggedPaths = append(s.API.UnloggedPaths, "/"+strings.Trim(path, "/"))
		}
	}
	return nil
}
