package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"troupe/cmd/internal/flags"
	"troupe/cmd/internal/hub"
	"troupe/cmd/internal/settings"
	"troupe/gpu"
	"troupe/http/server"
	"troupe/messages"
	"troupe/tracing/monitor"
)

// Mistake marks an error in the launch line or in a file that it names. Starting again
// would not mend it, so it exits with 2.
type Mistake struct{ error }

// AsMistakes marks each of the errors that err joins. It returns nil for nil.
func AsMistakes(err error) error {
	var marked []error
	for _, part := range flags.Split(err) {
		marked = append(marked, Mistake{part})
	}
	return errors.Join(marked...)
}

// DryRun reports every mistake in a launch line: those that reading the flags found,
// those in the address, keys and certificates, and those that [Prepare] finds before it fetches a weight.
// It logs the notices that a start would.
func DryRun(s *settings.Settings, inFlags error, logger *slog.Logger) error {
	logNotices(s, logger)
	trial := newTrial(s)
	trial.refuse(s.Listen.CheckAddress())
	trial.checkCredentials()
	trial.checkEngine(context.Background(), logger)
	trial.settings.Notices = append(trial.settings.Notices, trial.text.Notices...)
	logNotices(&trial.settings, logger)
	if err := errors.Join(AsMistakes(inFlags), trial.err()); err != nil {
		return err
	}
	logger.Info("the dry run found no mistake; only a real start can tell whether the port is free and the model fits the hardware")
	return nil
}

// trial is one run of the checks. It finds every mistake that the flags and the small
// files can show, and uses neither the port nor a GPU. Each error is a [Mistake], but
// for a failure of the hub or the disk.
type trial struct {
	// settings is a copy, which the checks complete as a start would.
	settings settings.Settings
	// found has one error for each thing that is wrong.
	found []error
	// files has the folders that the checks have read.
	files files
	// text is what the checks of the tokenizer and the template have loaded and noticed.
	text server.CheckedModel
}

func newTrial(s *settings.Settings) *trial {
	t := &trial{settings: *s}
	t.settings.Notices = nil
	return t
}

// checkEngine checks all but how clients connect.
func (t *trial) checkEngine(ctx context.Context, logger *slog.Logger) {
	t.refuse(monitor.CheckOutputs(t.settings.OTLPEndpoint, t.settings.KVEvents, t.settings.Setup().EngineCount()))
	t.checkDevice()
	t.fetchSmallFiles(ctx, logger)
	t.checkModel()
	t.checkText()
}

func (t *trial) checkText() {
	var err error
	t.text, err = server.CheckModel(t.settings.Text)
	t.refuse(err)
}

func (t *trial) err() error { return errors.Join(t.found...) }

// refuse records each mistake in err, which may be nil, unless another check has.
func (t *trial) refuse(err error) {
	for _, mistake := range flags.Split(err) {
		if !slices.ContainsFunc(t.found, func(known error) bool { return known.Error() == mistake.Error() }) {
			t.found = append(t.found, Mistake{mistake})
		}
	}
}

func (t *trial) checkCredentials() {
	_, notices, err := t.settings.ReadKeys()
	t.settings.Notices = append(t.settings.Notices, notices...)
	t.refuse(err)
	_, err = server.LoadCertificates(t.settings.Listen)
	t.refuse(err)
}

// checkDevice cannot ask the machine, so under --device auto it refuses only what
// neither back end can do.
func (t *trial) checkDevice() {
	device := t.settings.Device
	if device == settings.Auto {
		device = settings.CUDA
		onGPU := t.settings
		onCPU := t.settings
		if onGPU.ForDevice(settings.CUDA) != nil && onCPU.ForDevice(settings.CPU) == nil {
			device = settings.CPU
		}
	}
	err := t.settings.ForDevice(device)
	t.refuse(err)
	if err != nil {
		// The model is checked in formats that every back end has.
		t.settings.Setup().Compute = messages.Float32
		t.settings.Setup().KV = messages.Float32
	}
}

func (t *trial) fetchSmallFiles(ctx context.Context, logger *slog.Logger) {
	var failures error
	t.files, failures = findFiles(ctx, &t.settings, logger)
	for _, err := range flags.Split(failures) {
		if hub.IsMistake(err) {
			t.refuse(err)
		} else {
			t.found = append(t.found, err)
		}
	}
	t.files.pointTo(&t.settings)
}

// checkModel inspects the model's config alone, and then with one more thing at a time,
// because an inspection stops at its first error.
func (t *trial) checkModel() {
	s := &t.settings
	if s.Setup().ModelDir == "" {
		return
	}
	t.refuse(overrideConfig(s))
	asked := *s.Setup()
	plain := asked
	plain.DeviceIDs = []int{0}
	plain.AllDeviceIDs = nil
	plain.DrafterDir = ""
	plain.DraftTokens = 0
	plain.ForcedAcceptance = 0
	plain.DummyWeights = true
	model, ok := t.inspect(plain)
	if !ok {
		return
	}
	// A folder has its weights already, and their headers are small.
	withFiles := plain
	withFiles.DummyWeights = asked.DummyWeights || !hub.IsFolder(s.Model.Name)
	notices := model.Notices
	if stored, ok := t.inspect(withFiles); ok {
		notices = stored.Notices
	}

	withRanks := plain
	withRanks.DeviceIDs = asked.DeviceIDs
	if shared, ok := t.inspect(withRanks); ok {
		model = shared
	} else {
		withRanks = plain
	}
	if asked.DrafterDir != "" {
		withDrafter := withRanks
		withDrafter.DrafterDir = asked.DrafterDir
		withDrafter.DraftTokens = max(1, asked.DraftTokens)
		withDrafter.DummyWeights = withFiles.DummyWeights || !hub.IsFolder(s.Drafter.Name)
		if both, ok := t.inspect(withDrafter); ok && !withDrafter.DummyWeights {
			notices = both.Notices
		}
	}

	model.Notices = notices
	t.refuse(s.ForModel(model))
	s.Text.Model = model
	t.checkPool(model.Layout)
}

func (t *trial) inspect(setup messages.Setup) (messages.Model, bool) {
	model, err := gpu.Inspect(setup)
	if err != nil && t.settings.ConfigOverrides != "" {
		err = fmt.Errorf("with --hf-overrides applied, %w", err)
	}
	t.refuse(err)
	return model, err == nil
}

func (t *trial) checkPool(layout messages.Layout) {
	least := int64(layout.PeakPages(messages.BlockTokens, messages.BlockTokens)) * layout.PageBytes
	if asked := t.settings.Setup().KVBytes; asked > 0 && asked < least {
		t.refuse(fmt.Errorf("--kv-cache-memory-bytes or --num-gpu-blocks-override gives %d bytes, which hold less than one block "+
			"of %d tokens; that takes %d", asked, messages.BlockTokens, least))
	}
}
