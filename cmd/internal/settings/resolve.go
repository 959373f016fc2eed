package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"troupe/cmd/internal/flags"
	"troupe/messages"
)

const (
	defaultStepTokens  = 2048
	defaultStepRows    = 256
	defaultMemoryShare = 0.92
	defaultCPUKVBytes  = 2 << 30
)

// loadFormats all read safetensors files in vLLM, but for dummy.
var loadFormats = []string{"auto", "safetensors", "dummy", "hf", "fastsafetensors", "runai_streamer"}

// tuning is what depends on the back end.
type tuning struct {
	compute messages.DType
	// stallTokens is the prompt that a step may carry in interactivity mode.
	stallTokens int
	// draftBudgetTokens is the size of step past which drafts cost more than they save.
	draftBudgetTokens int
}

var tunings = map[Device]tuning{
	// On an H200, the 31B's products take nearly the same time up to 128 rows,
	// and grow in proportion from 256.
	CUDA: {compute: messages.BFloat16, stallTokens: 512, draftBudgetTokens: 128},
	CPU:  {compute: messages.Float32, stallTokens: 256, draftBudgetTokens: 320},
}

func (s *Settings) resolveOffload() error {
	// As in vLLM, --kv-offloading-size wins.
	flag, hostBytes := "--kv-offloading-size", int64(s.offloadGiB*(1<<30))
	if s.offloadGiB == 0 {
		flag = "--kv-transfer-config"
		hostBytes = s.connector.bytes(s.Setup().AllRanks())
	}
	if hostBytes == 0 {
		return nil
	}
	if s.offloadBackend != "native" {
		return fmt.Errorf("--kv-offloading-backend: %s is not supported; use native", s.offloadBackend)
	}
	if !s.Engine.PrefixCaching {
		s.notef("%s is ignored: the host tier extends the prefix cache, which is off", flag)
		return nil
	}
	s.Setup().HostBytes = hostBytes
	return nil
}

func (s *Settings) resolveWeights() error {
	setup := s.Setup()
	setup.DummyWeights = s.loadFormat == "dummy"
	if s.languageOnly {
		s.Text.MaxImages = 0
	}
	setup.LanguageOnly = s.Text.MaxImages == 0
	if setup.ForcedAcceptance > 0 && (!setup.DummyWeights || setup.DraftTokens == 0) {
		return errors.New("--synthetic-acceptance-rate makes the output wrong, and is only for benchmarks: " +
			"it needs --load-format dummy and --speculative-config")
	}
	if s.Tokenizer.Name == "" && s.Tokenizer.Revision != "" {
		s.Tokenizer.Name = s.Model.Name
	}
	return nil
}

func (s *Settings) resolveAPI() error {
	if s.Text.AutoToolChoice && s.Text.ToolCallParser == "" {
		return errors.New("--enable-auto-tool-choice needs --tool-call-parser, such as gemma4")
	}
	if len(s.API.ServedNames) == 0 {
		s.API.ServedNames = []string{s.Model.Name}
	}
	s.API.Root = s.Model.Name
	s.Text.PriorityScheduling = s.policy == "priority"
	return s.readPipedTemplate()
}

// readPipedTemplate replaces the name of a pipe, as from the shell's <(...), by its
// text. The template is read for the checks and again for the start, and a pipe would
// be empty the second time.
func (s *Settings) readPipedTemplate() error {
	if info, err := os.Stat(s.Text.ChatTemplate); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
		text, err := flags.ReadSmallFile(s.Text.ChatTemplate)
		if err != nil {
			return fmt.Errorf("--chat-template: %w", err)
		}
		if len(text) == 0 {
			return errors.New("--chat-template: the pipe is empty; check the command that writes to it")
		}
		s.Text.ChatTemplate = string(text)
	}
	return nil
}

func (s *Settings) resolveBatch() {
	setup, scale := s.Setup(), 1
	if s.mode == "throughput" {
		scale = 2
	}
	setup.MaxStepRows = cmp.Or(setup.MaxStepRows, scale*defaultStepRows)
	setup.MaxStepTokens = cmp.Or(setup.MaxStepTokens, max(scale*defaultStepTokens, setup.MaxStepRows))
	// Each running request needs a token of the step.
	setup.MaxStepRows = min(setup.MaxStepRows, setup.MaxStepTokens)
}

// ForDevice completes the settings once the back end is chosen.
func (s *Settings) ForDevice(device Device) error {
	s.Device = device
	setup, tuned := s.Setup(), tunings[device]
	s.Engine.DraftBudgetTokens = tuned.draftBudgetTokens
	if s.mode == "interactivity" {
		s.Engine.StallTokens = tuned.stallTokens
	}
	setup.Compute = s.format("--dtype", s.dtype, tuned.compute)
	setup.KV = s.format("--kv-cache-dtype", s.kvDType, setup.Compute)
	if device == CPU {
		if setup.MemoryShare != 0 {
			s.notef("--gpu-memory-utilization is ignored on CPU: --kv-cache-memory-bytes sizes the KV cache")
		}
		setup.KVIsDefault = setup.KVBytes == 0 && s.kvBlocks == 0
		setup.KVBytes = cmp.Or(setup.KVBytes, int64(s.cpuKVGiB*(1<<30)), defaultCPUKVBytes)
	}
	setup.MemoryShare = cmp.Or(setup.MemoryShare, defaultMemoryShare)
	return errors.Join(s.checkFormats(), s.checkCards())
}

func (s *Settings) checkFormats() error {
	setup := s.Setup()
	var mistakes []error
	if s.Device == CUDA && setup.Compute != messages.BFloat16 {
		mistakes = append(mistakes, fmt.Errorf("--dtype: %s does not run on CUDA; use auto or bfloat16, or --device cpu", s.dtype))
	}
	if setup.KV != setup.Compute && setup.KV != messages.FP8 {
		mistakes = append(mistakes, fmt.Errorf("--kv-cache-dtype: %s cannot go with computing in %s; use auto or fp8", s.kvDType, setup.Compute))
	}
	return errors.Join(mistakes...)
}

// format returns the type that a flag's value stands for, on a back end whose own type is
// auto. Any 16-bit type gives that one, whose range is at least as wide.
func (s *Settings) format(flag, name string, auto messages.DType) messages.DType {
	switch name {
	case "auto", string(auto):
		return auto
	case "half", "float16", "bfloat16":
		s.notef("%s %s is not used: the %s back end uses %s instead", flag, name, s.Device, auto)
		return auto
	case "float":
		return messages.Float32
	case "fp8_e4m3":
		return messages.FP8
	}
	return messages.DType(name)
}

// ForModel completes the settings once the model's config has been read.
func (s *Settings) ForModel(model messages.Model) error {
	setup := s.Setup()
	s.Notices = append(s.Notices, model.Notices...)
	if s.ContextTokens > model.MaxContextTokens {
		return fmt.Errorf("--max-model-len: %d is more than the model's %d positions; lower it or leave it out",
			s.ContextTokens, model.MaxContextTokens)
	}
	setup.MaxContextTokens = cmp.Or(s.ContextTokens, model.MaxContextTokens)
	if layout := model.Layout; s.kvBlocks > 0 {
		setup.KVBytes = int64(s.kvBlocks*layout.PagesPerBlock[messages.Full]) * layout.PageBytes
	}
	if model.Vision != nil && !setup.LanguageOnly {
		model.Vision = s.fitImages(*model.Vision)
	}
	s.Engine.Layout = model.Layout
	s.Text.Model = model
	s.Text.MaxStepTokens = setup.MaxStepTokens
	return nil
}

// fitImages settles an image's budget, and makes sure that a step can hold it.
func (s *Settings) fitImages(vision messages.Vision) *messages.Vision {
	vision.SoftTokens = cmp.Or(s.softTokens, vision.SoftTokens)
	if setup := s.Setup(); setup.MaxStepTokens < vision.SoftTokens {
		s.notef("--max-num-batched-tokens is raised from %d to %d, since one step must hold a whole image; "+
			"--language-model-only keeps it", setup.MaxStepTokens, vision.SoftTokens)
		setup.MaxStepTokens = vision.SoftTokens
	}
	return &vision
}
