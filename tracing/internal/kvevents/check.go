package kvevents

import (
	"errors"
	"fmt"
	"strings"
)

// Check returns the mistakes in the JSON of --kv-events-config, for a server with so many
// engines. It opens no socket.
func Check(configJSON string, engines int) error {
	config, err := parseConfig(configJSON)
	if err != nil {
		return fmt.Errorf("--kv-events-config: %w", err)
	}
	if !config.enabled() {
		return nil
	}
	addresses := []string{config.Endpoint}
	if config.ReplayEndpoint != "" {
		addresses = append(addresses, config.ReplayEndpoint)
	}
	var mistakes []error
	listening := map[string]bool{}
	for i, address := range addresses {
		isReplay := i == 1
		if err := claim(address, isReplay, engines, listening); err != nil {
			mistakes = append(mistakes, fmt.Errorf("--kv-events-config: %w", err))
		}
	}
	return errors.Join(mistakes...)
}

// claim adds the addresses on which the engines would listen, and fails if one is there already.
func claim(address string, isReplay bool, engines int, listening map[string]bool) error {
	for engine := range engines {
		at, err := endpointFor(address, engine)
		if err != nil {
			return err
		}
		anyPort := at.network == "tcp" && strings.HasSuffix(at.address, ":0")
		if anyPort || !at.binds && !isReplay {
			continue
		}
		if listening[at.address] {
			return fmt.Errorf("endpoint and replay_endpoint would both listen on %s, since each engine adds its rank to both ports; "+
				"put them at least %d apart", at.address, engines)
		}
		listening[at.address] = true
	}
	return nil
}
