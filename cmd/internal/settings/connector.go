package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"troupe/cmd/internal/flags"
)

// These connectors of --kv-transfer-config keep KV in host memory, as troupe's host tier does.
const (
	offloadingConnector = "OffloadingConnector"
	simpleConnector     = "SimpleCPUOffloadConnector"
)

// simpleConnectorBytes is vLLM's default size for simpleConnector. The other has none.
const simpleConnectorBytes = 8 << 30

// connectorTuningKeys are the connectors' options that only tune vLLM's own cache.
var connectorTuningKeys = []string{
	"block_size", "blocks_per_chunk", "eviction_policy", "store_threshold", "max_tracker_size", "offload_prompt_only", "lazy_offload",
}

// connectorDefaults are the options that are supported only with vLLM's default.
var connectorDefaults = map[string]string{"spec_name": "CPUOffloadingSpec", "kv_offload_backend": "cpu"}

// connectorSize is the host tier that --kv-transfer-config asks for.
type connectorSize struct {
	// totalBytes is summed over ranks. rankBytes, if it is not 0, wins.
	totalBytes, rankBytes int64
}

func (c connectorSize) bytes(ranks int) int64 {
	if c.rankBytes > 0 {
		return c.rankBytes * int64(ranks)
	}
	return c.totalBytes
}

// setConnector reads --kv-transfer-config.
func (s *Settings) setConnector(fields map[string]json.RawMessage) error {
	name := scalar(fields["kv_connector"])
	if name != offloadingConnector && name != simpleConnector {
		return fmt.Errorf("the kv_connector %q is not supported; to keep KV in host memory use %s, or --kv-offloading-size", name, offloadingConnector)
	}
	mistakes := unknownKeys(fields, "kv_connector", "kv_role", "kv_connector_extra_config", "kv_load_failure_policy", "engine_id")
	if role := scalar(fields["kv_role"]); role != "" && role != "kv_both" {
		mistakes = errors.Join(mistakes, fmt.Errorf("the kv_role %q is not supported; use kv_both", role))
	}
	var options map[string]json.RawMessage
	if extra := fields["kv_connector_extra_config"]; extra != nil && json.Unmarshal(extra, &options) != nil {
		return errors.Join(mistakes, errors.New("kv_connector_extra_config must be a JSON object"))
	}
	if name == simpleConnector {
		s.connector.totalBytes = simpleConnectorBytes
	} else if options["cpu_bytes_to_use"] == nil {
		mistakes = errors.Join(mistakes, errors.New(`add "kv_connector_extra_config": {"cpu_bytes_to_use": N}, the host memory for KV summed over ranks`))
	}
	var ignoredKeys []string
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if slices.Contains(connectorTuningKeys, key) {
			ignoredKeys = append(ignoredKeys, key)
		} else {
			mistakes = errors.Join(mistakes, s.setConnectorOption(key, scalar(options[key])))
		}
	}
	if mistakes != nil || ignoredKeys == nil {
		return mistakes
	}
	return flags.Notice("ignores " + strings.Join(ignoredKeys, ", ") + ": troupe's own cache decides what the host tier keeps")
}

func (s *Settings) setConnectorOption(key, value string) error {
	sizes := map[string]*int64{"cpu_bytes_to_use": &s.connector.totalBytes, "cpu_bytes_to_use_per_rank": &s.connector.rankBytes}
	if size, isSize := sizes[key]; isSize {
		bytes, err := flags.IntWithin(value, 1, 1<<50)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		*size = bytes
		return nil
	}
	if only, known := connectorDefaults[key]; known && value == only {
		return nil
	}
	return unknownKey(key, "cpu_bytes_to_use")
}
