package serve

import (
	"cmp"
	"log/slog"
	"maps"
	"math"
	"slices"

	"troupe/actors"
	"troupe/cmd/internal/hub"
	"troupe/cmd/internal/settings"
	"troupe/messages"
)

// logLaunch says what is about to be loaded, and with which flags. It comes before the
// weights, so that the log of a start that fails has it too.
func logLaunch(s *settings.Settings, logger *slog.Logger) {
	logSource := func(role, name, folder string) {
		if name != "" {
			logger.Info("found the "+role, role, name, "revision", cmp.Or(hub.CommitOf(folder), "local"), "folder", folder)
		}
	}
	logSource("model", s.Model.Name, s.Setup().ModelDir)
	logSource("drafter", s.Drafter.Name, s.Setup().DrafterDir)
	logSource("tokenizer", s.Tokenizer.Name, s.Text.TokenizerDir)

	effective := s.Effective()
	var fields []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(effective)) {
		fields = append(fields, slog.String(name, effective[name]))
	}
	logger.Info("effective flags", slog.GroupAttrs("flags", fields...))
}

// logCapacity says how much the tiers of one engine hold. A window's KV does not grow with its
// request, so a tier has no size in tokens of its own: the tokens are those of requests of full length.
func (in *Instance) logCapacity(capacity actors.Capacity, setup messages.Setup) {
	requestPages := in.engine.RequestPages(in.ContextTokens)
	tokensIn := func(pages int) int { return pages * in.ContextTokens / requestPages }
	requests := math.Floor(100*float64(capacity.DevicePages)/float64(requestPages)) / 100
	deviceTokens := tokensIn(capacity.DevicePages)
	if requests < 1 {
		deviceTokens = capacity.Tokens
	}
	in.logger.Info("loaded the model", "device", capacity.Device, "ranks", setup.Ranks(), "engines", setup.EngineCount(),
		"max_model_len", in.ContextTokens,
		"full_length_requests", requests, "device_tokens", deviceTokens, "host_tokens", tokensIn(capacity.HostPages),
		"device_pages", capacity.DevicePages, "host_pages", capacity.HostPages)
}
