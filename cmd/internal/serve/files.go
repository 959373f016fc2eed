package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"troupe/cmd/internal/hub"
	"troupe/cmd/internal/progress"
	"troupe/cmd/internal/settings"
	"troupe/gpu"
)

// files has a snapshot for each source that the flags name. That of a source which is
// not named, or was not found, has no folder.
type files struct {
	model, drafter, tokenizer hub.Snapshot
	// client found the snapshots, and fetches their weights.
	client *hub.Client
}

// findFiles fetches the small files of each source. The error joins those of all sources.
func findFiles(ctx context.Context, s *settings.Settings, logger *slog.Logger) (files, error) {
	f := files{client: hub.FromEnvironment(os.Getenv, s.DownloadDir, s.HubToken)}
	f.client.Logger = logger
	var failures []error
	find := func(flag string, source settings.Source, want hub.Want) hub.Snapshot {
		if source.Name == "" {
			return hub.Snapshot{}
		}
		snapshot, err := f.client.Find(ctx, source.Name, source.Revision, want)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s%w", flag, err))
		}
		return snapshot
	}
	want := hub.Weights
	if s.Setup().DummyWeights {
		want = hub.Settings
	}
	f.model = find("", s.Model, want)
	f.drafter = find("--speculative-config: ", s.Drafter, want)
	f.tokenizer = find("--tokenizer: ", s.Tokenizer, hub.Settings)
	return f, errors.Join(failures...)
}

// pointTo puts the folders into s.
func (f files) pointTo(s *settings.Settings) {
	s.Setup().ModelDir = f.model.Folder
	s.Setup().DrafterDir = f.drafter.Folder
	s.Text.Dir = f.model.Folder
	s.Text.TokenizerDir = f.tokenizer.Folder
}

// fetchWeights completes the folders, and puts them into s.
func (f files) fetchWeights(ctx context.Context, s *settings.Settings, logger *slog.Logger) (err error) {
	meter := progress.Bytes("downloading", logger)
	defer meter.Clear()
	f.client.Progress = meter.Set
	if f.drafter.Folder, err = f.drafter.FetchWeights(ctx); err != nil {
		return fmt.Errorf("--speculative-config: %w", err)
	}
	if f.model.Folder, err = f.model.FetchWeights(ctx); err != nil {
		return err
	}
	f.pointTo(s)
	return nil
}

// overrideConfig applies --hf-overrides to the model in s.
func overrideConfig(s *settings.Settings) error {
	if s.ConfigOverrides == "" {
		return nil
	}
	misplaced, err := gpu.OverrideConfig(s.Setup(), []byte(s.ConfigOverrides))
	for _, key := range misplaced {
		s.Notices = append(s.Notices, fmt.Sprintf(`--hf-overrides sets %[1]s at the top of config.json, but the language model reads its own; `+
			`to change that one, write {"text_config": {%[1]q: ...}}`, key))
	}
	return err
}
