package weights

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/quant"
	"troupe/messages"
)

// folder is one checkpoint that a Set reads.
type folder struct {
	// tensors is nil with dummy weights.
	tensors *checkpoint.Checkpoint
	// quantization is nil for a checkpoint that is not quantized.
	quantization *quant.Config
	// anyQuantized says that some module was found quantized.
	anyQuantized bool
	// used has the names of the tensors that will be read.
	used map[string]bool
	// modules has the paths of the modules whose weights will be read.
	modules map[string]bool
}

func openFolder(setup messages.Setup, dir string) (*folder, error) {
	quantization, err := quant.Read(setup.Configs, dir)
	if err != nil {
		return nil, err
	}
	f := &folder{quantization: quantization, used: map[string]bool{}, modules: map[string]bool{}}
	switch shards, held := setup.Shards[dir]; {
	case setup.DummyWeights:
	case held:
		f.tensors, err = checkpoint.OpenHeld(dir, shards)
	default:
		f.tensors, err = checkpoint.Open(dir)
	}
	return f, err
}

// use notes that a piece is made from some tensors.
func (f *folder) use(piece Piece, tensors ...string) {
	if module, isModule := strings.CutSuffix(piece.Name, ".weight"); isModule {
		f.modules[module] = true
	}
	for _, name := range tensors {
		f.used[name] = true
	}
}

// notices returns what a user should know of the tensors, once all weights are resolved.
// spared has the prefixes of [Set.Spare].
func (f *folder) notices(dir string, spared []string) (notices []string, err error) {
	unused, err := f.unused(spared)
	if len(unused) > 0 {
		notices = append(notices, fmt.Sprintf("config.json gives no use to %d of the tensors in %s, such as %s; they are not loaded",
			len(unused), dir, unused[0]))
	}
	if f.quantization != nil && !f.anyQuantized {
		notices = append(notices, fmt.Sprintf("the config in %s names the format %s, but no weight there is quantized; they are served as they are",
			dir, f.quantization.Method))
	}
	return notices, err
}

// needless matches the tensors that no answer depends on:
//   - scales for quantized activations and for a KV cache of another format
//   - tables that follow from the config
//   - the parts for audio
//   - a drafter's centroids
var needless = regexp.MustCompile(`\.(input_(global_)?scale|input_zero_point|output_(scale|zero_point)|[qkv]_(scale|zero_point))$` +
	`|\.inv_freq$|\.(audio_tower|embed_audio)\.|^masked_embedding\.`)

// unused returns the tensors that might have mattered, and that nothing reads. It
// refuses one that is part of a module in use, such as a bias, since that module
// would be computed wrongly.
func (f *folder) unused(spared []string) (names []string, err error) {
	for _, name := range f.tensors.Names() {
		isSpared := slices.ContainsFunc(spared, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if f.used[name] || isSpared || needless.MatchString(name) {
			continue
		}
		if module := strings.TrimSuffix(name, path.Ext(name)); f.modules[module] {
			return nil, fmt.Errorf("the tensor %s in %s would change what %s computes, but the config gives it no meaning that troupe supports; "+
				"use another checkpoint of the model", name, f.tensors.Path(name), module)
		}
		names = append(names, name)
	}
	return names, nil
}
