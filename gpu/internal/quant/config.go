package quant

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"troupe/gpu/internal/checkpoint"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Config is what a folder's settings say about its quantized modules.
type Config struct {
	// Method is the config's quant_method.
	Method string
	// path is the file that has the settings.
	path string
	// choose finds a module's scheme.
	choose chooser
}

// chooser returns a module's scheme, or nil if the config leaves the module plain.
type chooser func(m Module) (*scheme, error)

// scheme is how one module is stored.
type scheme struct {
	// dtype is the format of an element in memory.
	dtype ops.DType
	// groupCols is the number of columns that share a scale, or all.
	groupCols int
	// blockRows is the number of rows that share a scale, or all.
	blockRows int
	// zeros says that the integers are asymmetric.
	zeros bool
	// usualScales is the format in which the family's writers store scales. Only
	// random weights use it, since a file's header has the real one.
	usualScales ops.DType
	// read finds the module's tensors, and tells the layer how to read them.
	read func(f *finder, l *Layer)
}

// all is a group or a block that spans its whole axis.
const all = -1

// method is one family of checkpoints.
type method struct {
	// parse reads a quantization_config.
	parse func(raw json.RawMessage) (chooser, error)
	// flags has the values of --quantization by which vLLM knows the family.
	flags []string
}

// methods is by quant_method.
var methods = map[string]method{
	"compressed-tensors": {parseCompressed, []string{"compressed-tensors"}},
	"modelopt":           {parseModelOpt, []string{"modelopt", "modelopt_fp4", "modelopt_mixed"}},
	"fp8":                {parseFP8, []string{"fp8"}},
	"awq":                {parseAWQ, []string{"awq", "awq_marlin", "auto_awq", "moe_wna16"}},
	"gptq":               {parseGPTQ, []string{"gptq", "gptq_marlin", "auto_gptq", "moe_wna16"}},
	"auto-round":         {parseAutoRound, []string{"auto-round", "inc"}},
}

// sideFiles hold the settings of checkpoints whose config.json has none.
var sideFiles = []struct{ name, method string }{
	{"hf_quant_config.json", "modelopt"},
	{"quantize_config.json", "gptq"},
	{"quant_config.json", "awq"},
}

// Read returns the config of the model in dir, or nil if it is not quantized.
func Read(files checkpoint.Configs, dir string) (*Config, error) {
	var model struct {
		Settings *json.RawMessage `json:"quantization_config"`
		OldName  *json.RawMessage `json:"compression_config"`
		Text     struct {
			Settings *json.RawMessage `json:"quantization_config"`
		} `json:"text_config"`
	}
	path := filepath.Join(dir, "config.json")
	if err := checkpoint.DecodeJSON(files, path, &model); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	settings := cmp.Or(model.Settings, model.Text.Settings, model.OldName)
	if settings != nil && gjson.GetBytes(*settings, "quant_method").Exists() {
		return parse(path, *settings, "")
	}
	if c, err := readSideFile(files, dir); c != nil || err != nil {
		return c, err
	}
	// Google's unquantized QAT checkpoints note only the format that they were trained for.
	if settings == nil || gjson.GetBytes(*settings, "quant_type").String() == "q4_0" {
		return nil, nil
	}
	return nil, fmt.Errorf("%s: the quantization_config has no quant_method, as in a checkpoint for MLX; %s", path, useAnotherMethod())
}

// readSideFile returns nil if dir has none of [sideFiles].
func readSideFile(files checkpoint.Configs, dir string) (*Config, error) {
	for _, side := range sideFiles {
		path := filepath.Join(dir, side.name)
		settings, err := files.Read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return parse(path, settings, side.method)
	}
	return nil, nil
}

// Used reports whether a weight may be quantized, in the checkpoints or as it loads.
func Used(setup messages.Setup) bool {
	quantized := func(dir string) bool {
		if dir == "" {
			return false
		}
		c, _ := Read(setup.Configs, dir) // A config that cannot be read stops the load.
		return c != nil
	}
	return setup.Quantization != "" || quantized(setup.ModelDir) || quantized(setup.DrafterDir)
}

// parse takes impliedMethod for settings that name none.
func parse(path string, settings json.RawMessage, impliedMethod string) (*Config, error) {
	var named struct {
		Method string `json:"quant_method"`
	}
	if err := decode(settings, &named); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c := &Config{Method: strings.ToLower(cmp.Or(named.Method, impliedMethod)), path: path}
	family, known := methods[c.Method]
	if !known {
		return nil, fmt.Errorf("%s: the quant_method %q is not supported; %s", path, c.Method, useAnotherMethod())
	}
	var err error
	c.choose, err = family.parse(settings)
	if err = cmp.Or(checkRunTimeSteps(settings), err); err != nil {
		return nil, fmt.Errorf("%s: %s: %w; use another checkpoint of the model", path, c.Method, err)
	}
	return c, nil
}

func useAnotherMethod() string {
	return "use a checkpoint that is not quantized, or one in " + strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
}

// runTimeSteps are the settings by which a writer asks for more than a product with the
// weights. The tensors of such a checkpoint look like those of any other.
var runTimeSteps = []struct{ path, effect string }{
	{"transform_config.config_groups", "rotates activations"}, // compressed-tensors
	{"rotation", "rotates activations"},                       // GPTQModel
	{"adapter", "adds a low-rank product"},                    // GPTQModel
	{"rotation_config", "rotates activations"},                // AutoRound
	{"spinquant_config", "rotates activations"},               // AutoRound
}

func checkRunTimeSteps(settings json.RawMessage) error {
	for _, step := range runTimeSteps {
		value := gjson.GetBytes(settings, step.path+"|@ugly")
		if !slices.Contains([]string{"", "null", "false", `""`, "{}", "[]"}, value.Raw) {
			return fmt.Errorf("the setting %s, which %s, is not supported", step.path, step.effect)
		}
	}
	return nil
}

func decode[T any](raw json.RawMessage, value *T) error {
	return checkpoint.Explain(json.Unmarshal(raw, value))
}

// Flags returns every value of --quantization, sorted.
func Flags() []string {
	flags := slices.Collect(maps.Keys(conversions))
	for _, family := range methods {
		flags = append(flags, family.flags...)
	}
	slices.Sort(flags)
	return slices.Compact(flags)
}

// CheckFlag refuses a value of --quantization that does not name this checkpoint's family.
func (c *Config) CheckFlag(flag string) error {
	if flag == "" || slices.Contains(methods[c.Method].flags, flag) {
		return nil
	}
	return fmt.Errorf("--quantization is %s, but %s says that the checkpoint is in %s; leave the flag out", flag, c.path, c.Method)
}

// Format returns the format that the config gives some columns of m, for random
// weights. quantized is false if it leaves m plain.
func (c *Config) Format(m Module, cols Span) (format ops.Matrix, quantized bool, err error) {
	s, err := c.choose(m)
	if s == nil || err != nil {
		return format, false, err
	}
	format, err = s.format(m, cols, s.usualScales)
	return format, true, err
}

// integerFormat returns the format for integers of some bits.
func integerFormat(bits int) (ops.DType, error) {
	switch bits {
	case 4:
		return ops.U4, nil
	case 8:
		return ops.U8, nil
	}
	return 0, fmt.Errorf("integers of %d bits are not supported, only those of 4 and 8", bits)
}

// checkGroup accepts all, and the widths that kernels can take.
func checkGroup(cols int) error {
	if cols != all && (cols <= 0 || cols%cutCols != 0 || cols > mostGroupCols) {
		return fmt.Errorf("groups of %d are not supported, only multiples of %d up to %d", cols, cutCols, mostGroupCols)
	}
	return nil
}

// mostGroupCols is wider than any matrix, and keeps a damaged config from overflowing a size.
const mostGroupCols = 1 << 20
