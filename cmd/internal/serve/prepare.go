package serve

import (
	"context"
	"log/slog"

	"troupe/cmd/internal/backend"
	"troupe/cmd/internal/settings"
	"troupe/gpu"
)

// Prepare completes the settings. It first looks for every mistake that the flags and the
// small files can show. Then it chooses the back end, fetches the weights and inspects
// the model. It loads no weight. What the children will need stays open for the life of
// the process.
//
// It leaves out the keys and certificates: [Run] has read them, and they may come from a pipe.
func Prepare(ctx context.Context, s *settings.Settings, logger *slog.Logger) (backend.Backend, error) {
	trial := newTrial(s)
	trial.checkEngine(ctx, logger)
	if err := trial.err(); err != nil {
		return backend.Backend{}, err
	}
	s.Notices = append(s.Notices, trial.text.Notices...)
	chosen, err := prepareEngine(ctx, s, trial.files, logger)
	// After a failed download, the folder may be an older copy, whose tokenizer was not loaded.
	if s.Text.Dir == trial.files.model.Folder {
		s.Text.Tokenizer = trial.text.Tokenizer
	}
	return chosen, err
}

// PrepareWithoutText is [Prepare] for a command that serves nothing, and so needs
// neither a tokenizer nor a template.
func PrepareWithoutText(ctx context.Context, s *settings.Settings, logger *slog.Logger) (backend.Backend, error) {
	found, err := findFiles(ctx, s, logger)
	if err != nil {
		return backend.Backend{}, err
	}
	return prepareEngine(ctx, s, found, logger)
}

func prepareEngine(ctx context.Context, s *settings.Settings, found files, logger *slog.Logger) (backend.Backend, error) {
	chosen, err := backend.Choose(ctx, s.Device, s.Placements()...)
	if err != nil {
		return chosen, err
	}
	if err := s.ForDevice(chosen.Device); err != nil {
		return chosen, AsMistakes(err)
	}
	logger.Info("using the "+string(chosen.Device)+" back end", "reason", chosen.Reason)
	s.Engine.KeeperCommand = []string{chosen.Program, "keeper"}
	s.Engine.WorkerCommand = []string{chosen.Program, "worker"}
	s.Engine.WorkerDefaults = chosen.WorkerDefaults(s.Setup().Ranks())
	s.Setup().Build = chosen.Probe.Build
	if s.Engine.Held, err = chosen.Hold(); err != nil {
		return chosen, err
	}
	s.Notices = append(s.Notices, chosen.Probe.Warnings...)
	logNotices(s, logger)

	if err := found.fetchWeights(ctx, s, logger); err != nil {
		return chosen, err
	}
	if err := overrideConfig(s); err != nil {
		return chosen, AsMistakes(err)
	}
	model, shards, err := gpu.Hold(s.Setup())
	if err != nil {
		return chosen, err
	}
	s.Engine.Held.Files = append(s.Engine.Held.Files, shards...)
	defer logNotices(s, logger)
	return chosen, AsMistakes(s.ForModel(model))
}

func logNotices(s *settings.Settings, logger *slog.Logger) {
	for _, notice := range s.Notices {
		logger.Warn(notice)
	}
	s.Notices = nil
}
