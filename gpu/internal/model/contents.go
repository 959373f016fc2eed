package model

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// contents is what a checkpoint's tensors say of the model. Fine-tuning and merging
// often leave a config that no longer does. With dummy weights it is empty.
type contents struct {
	// Names has the tensors' names in sorted order, but of each layer's experts only the first's.
	Names []string
	// HeadIsCopy says that the stored head has the same values as the embedding.
	HeadIsCopy bool
}

// contentsName is the name under which [messages.Setup.Configs] keeps a folder's contents,
// so that a child need not look at the shards to build the model.
const contentsName = "(tensors)"

var laterExpert = regexp.MustCompile(`\.experts\.[1-9]`)

func readContents(setup *messages.Setup, dir string) (c contents, err error) {
	if setup.DummyWeights {
		return c, nil
	}
	key := filepath.Join(dir, contentsName)
	if known, found := setup.Configs[key]; found {
		return c, json.Unmarshal(known, &c)
	}
	tensors, err := checkpoint.Open(dir)
	if err != nil {
		return c, err
	}
	c.Names = slices.DeleteFunc(tensors.Names(), laterExpert.MatchString)
	c.HeadIsCopy, err = tensors.Equal(weights.HeadName, c.textPrefix("model.")+"embed_tokens.weight")
	if err = errors.Join(err, tensors.Close()); err == nil && setup.Configs != nil {
		setup.Configs[key], err = json.Marshal(c)
	}
	return c, err
}

// known reports whether there are tensors to ask about.
func (c contents) known() bool { return len(c.Names) > 0 }

// has reports whether some tensor's name begins with prefix.
func (c contents) has(prefix string) bool {
	next, _ := slices.BinarySearch(c.Names, prefix)
	return next < len(c.Names) && strings.HasPrefix(c.Names[next], prefix)
}

// textPrefix returns how the names of the text model's tensors begin. It is usual if
// the tensors do not tell.
func (c contents) textPrefix(usual string) string {
	for _, prefix := range []string{usual, "model.language_model.", "model.", "language_model.model."} {
		if c.has(prefix + "layers.") {
			return prefix
		}
	}
	return usual
}
