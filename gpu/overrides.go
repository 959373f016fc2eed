package gpu

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"troupe/gpu/internal/checkpoint"
	"troupe/messages"
)

// object is any JSON object.
type object = map[string]any

// nestedConfigs are the keys of config.json that describe a part of the model.
var nestedConfigs = []string{"text_config", "vision_config", "audio_config"}

// OverrideConfig makes [Inspect], [Hold] and the children see the model's config.json with
// the members of a JSON object on top. As in vLLM's --hf-overrides, an object is merged
// into a nested config at any depth, and any other value replaces the file's.
//
// It returns the keys that the file has only in its text_config. Setting one of those at
// the top leaves the language model as it was.
func OverrideConfig(setup *messages.Setup, overrides []byte) (misplaced []string, err error) {
	path := filepath.Join(setup.ModelDir, "config.json")
	var config, changes object
	if err := checkpoint.DecodeJSON(nil, path, &config); errors.Is(err, fs.ErrNotExist) {
		return nil, nil // An inspection says so, with the fix.
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(overrides, &changes); err != nil {
		return nil, fmt.Errorf("--hf-overrides is not a JSON object: %w", err)
	}
	changed := object{}
	maps.Copy(changed, config)
	text, _ := config["text_config"].(object)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if config[key] == nil && text[key] != nil {
			misplaced = append(misplaced, key)
		}
		changed[key] = changes[key]
		if slices.Contains(nestedConfigs, key) {
			changed[key] = merged(config[key], changes[key])
		}
	}
	data, err := json.Marshal(changed)
	setup.Configs = map[string][]byte{path: data}
	return misplaced, err
}

// merged returns top, or the members of both if both are objects.
func merged(base, top any) any {
	baseMembers, baseIsObject := base.(object)
	topMembers, topIsObject := top.(object)
	if !baseIsObject || !topIsObject {
		return top
	}
	members := maps.Clone(baseMembers)
	for key, value := range topMembers {
		members[key] = merged(baseMembers[key], value)
	}
	return members
}
