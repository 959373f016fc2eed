package gpu

import (
	"errors"
	"os"

	"troupe/gpu/internal/child"
	"troupe/gpu/internal/model"
	"troupe/gpu/internal/quant"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// Inspect describes the model of setup from its configs and the headers of its
// shards. It finds whatever would stop the load, short of memory: a missing or
// truncated shard, a missing tensor, an unsupported architecture, a count of ranks
// that the heads do not allow, a drafter for another model.
//
// It needs the folders, the formats, DeviceIDs, DummyWeights and LanguageOnly.
// The limits on steps, which may depend on its answer, can be left out.
func Inspect(setup messages.Setup) (messages.Model, error) {
	info, loader, err := inspect(setup)
	if err != nil {
		return messages.Model{}, err
	}
	return info, loader.Close()
}

// Hold is [Inspect] for a model that is about to be served. It also records in setup
// what it found: the configs, the shards and the host's free memory. Children that
// get this setup, and inherit the returned files, look at no path of the model.
func Hold(setup *messages.Setup) (messages.Model, []*os.File, error) {
	if setup.Configs == nil {
		setup.Configs = map[string][]byte{}
	}
	setup.Shards = nil
	setup.AvailableBytes = child.AvailableBytes()
	info, loader, err := inspect(*setup)
	if err != nil {
		return messages.Model{}, nil, err
	}
	shards, files, err := loader.Hold()
	if err = errors.Join(err, loader.Close()); err != nil {
		for _, file := range files {
			err = errors.Join(err, file.Close())
		}
		return messages.Model{}, nil, err
	}
	setup.Shards = shards
	return info, files, nil
}

// QuantizationNames returns the values that [messages.Setup.Quantization] may have.
func QuantizationNames() []string { return quant.Flags() }

// inspect leaves the checkpoints open in the loader, unless it fails.
func inspect(setup messages.Setup) (messages.Model, *weights.Loader, error) {
	if setup.ForcedAcceptance > 0 && !setup.DummyWeights {
		return messages.Model{}, nil, errors.New("a forced acceptance rate gives wrong output, so it needs --load-format dummy")
	}
	var set weights.Set
	m, err := model.Build(setup, 0, &set, 0)
	if err != nil {
		return messages.Model{}, nil, err
	}
	loader, err := weights.Open(&set, setup)
	if err != nil {
		return messages.Model{}, nil, err
	}
	if _, m.Info.WeightBytes, err = loader.Place(weights.AsStored); err != nil {
		return messages.Model{}, nil, errors.Join(err, loader.Close())
	}
	m.Info.Notices = append(m.Info.Notices, loader.Notices()...)
	return m.Info, loader, nil
}
