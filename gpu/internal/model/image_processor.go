package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"troupe/gpu/internal/checkpoint"
)

// pillowBicubic is Pillow's number for the one filter that the front resizes with.
const pillowBicubic = 3

// imageProcessor is the config of transformers' image processor for Gemma 4.
type imageProcessor struct {
	// SoftTokens is the default budget of an image.
	SoftTokens int `json:"max_soft_tokens"`
	// PatchPixels times PoolPatches is the side of one soft token. Each is 0 if it is not given.
	PatchPixels int `json:"patch_size"`
	PoolPatches int `json:"pooling_kernel_size"`
	// Resizes says that an image is scaled to its budget, with the filter that Resample numbers.
	Resizes  bool `json:"do_resize"`
	Resample int  `json:"resample"`
	// Rescales says that a byte is multiplied by RescaleFactor.
	Rescales      bool    `json:"do_rescale"`
	RescaleFactor float64 `json:"rescale_factor"`
	// Normalizes says that Mean is then taken off, and the rest divided by Deviation.
	Normalizes bool     `json:"do_normalize"`
	Mean       channels `json:"image_mean"`
	Deviation  channels `json:"image_std"`
}

// channels is a number for each colour, or one for all.
type channels []float64

// UnmarshalJSON accepts a number, a list or null.
func (c *channels) UnmarshalJSON(data []byte) error {
	list := data
	if data[0] != '[' && string(data) != "null" {
		list = fmt.Appendf(nil, "[%s]", data)
	}
	if json.Unmarshal(list, (*[]float64)(c)) != nil {
		return fmt.Errorf("image_mean and image_std must be numbers, not %.60s", data)
	}
	return nil
}

func (c channels) allAre(value float64) bool {
	return !slices.ContainsFunc(c, func(channel float64) bool { return channel != value })
}

// readImageBudget returns the soft tokens of an image that the folder's image processor gives,
// or 0 if the folder has none. As in transformers, the one inside processor_config.json wins over
// preprocessor_config.json. tokenPixels is the side of one soft token in the model.
func readImageBudget(file *config, tokenPixels int) (softTokens int, err error) {
	path := filepath.Join(filepath.Dir(file.path), "processor_config.json")
	var outer struct {
		Images *json.RawMessage `json:"image_processor"`
	}
	if err := checkpoint.DecodeJSON(file.files, path, &outer); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if outer.Images == nil {
		path = filepath.Join(filepath.Dir(file.path), "preprocessor_config.json")
		raw, err := file.files.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		outer.Images = &raw
	}
	p := imageProcessor{SoftTokens: 280, Resizes: true, Resample: pillowBicubic, Rescales: true, RescaleFactor: 1.0 / 255}
	if err := decode(*outer.Images, &p); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	if setting := p.unsupported(tokenPixels); setting != "" {
		return 0, fmt.Errorf("%s: %s is not supported; restore the model's own file, or pass --language-model-only", path, setting)
	}
	return p.SoftTokens, within(limit{"max_soft_tokens in " + path, p.SoftTokens, MaxSoftTokens})
}

// unsupported describes a setting that would give the model other pixels than the front does,
// or returns "".
func (p *imageProcessor) unsupported(tokenPixels int) string {
	switch side := p.PatchPixels * p.PoolPatches; {
	case side != 0 && side != tokenPixels:
		return fmt.Sprintf("a patch_size times pooling_kernel_size of %d, where config.json has %d,", side, tokenPixels)
	case !p.Resizes:
		return "do_resize false"
	case p.Resample != pillowBicubic:
		return fmt.Sprintf("resample %d, which is not bicubic,", p.Resample)
	case !p.Rescales:
		return "do_rescale false"
	case math.Abs(p.RescaleFactor*255-1) > 1e-3:
		return fmt.Sprintf("a rescale_factor of %g, which is not 1/255,", p.RescaleFactor)
	case p.Normalizes && (!p.Mean.allAre(0) || !p.Deviation.allAre(1)):
		return "do_normalize with an image_mean or image_std"
	}
	return ""
}
