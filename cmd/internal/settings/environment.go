package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"troupe/cmd/internal/flags"
)

// variable is an environment variable that Parse reads.
type variable struct {
	name, help string
	set        func(s *Settings, value string) error
}

var variables = []variable{
	{keyVariable, "The API key, unless `--api-key` is given", (*Settings).setAPIKey},
	{"VLLM_LOGGING_LEVEL", "DEBUG, INFO (the default), WARNING or ERROR", (*Settings).setLogLevel},
	{"VLLM_LOG_STATS_INTERVAL", "Seconds between statistics lines (default 10)", func(s *Settings, value string) (err error) {
		s.StatsEvery, err = flags.ParseSeconds(value, 10*time.Millisecond)
		return err
	}},
	{"VLLM_SERVER_DEV_MODE", "1 turns on `POST /reset_prefix_cache`", func(s *Settings, value string) (err error) {
		s.API.DevMode, err = flags.ParseBool(value)
		return err
	}},
	{"VLLM_ENABLE_RESPONSES_API_STORE", "1 keeps [responses](api.md#stored-responses) in memory, for `previous_response_id`", func(s *Settings, value string) (err error) {
		s.Text.StoreResponses, err = flags.ParseBool(value)
		return err
	}},
	{"VLLM_BATCH_INVARIANT", "1 means `--deterministic`, unless a flag says otherwise", func(s *Settings, value string) error {
		if s.deterministicIsGiven {
			return nil
		}
		return s.setDeterministic(value)
	}},
	{"VLLM_CPU_KVCACHE_SPACE", "GiB of KV on CPU, unless a flag sizes it. A machine that has less free takes less", func(s *Settings, value string) (err error) {
		s.cpuKVGiB, err = flags.FloatWithin(value, 0, 1<<20)
		return err
	}},
}

func (s *Settings) readEnvironment(environment Environment) error {
	var mistakes []error
	for _, v := range variables {
		value, _ := environment(v.name)
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if err := v.set(s, value); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", v.name, err))
		}
	}
	s.noteIgnoredVariables(environment)
	if s.disableStatistics {
		s.StatsEvery = 0
	}
	return errors.Join(mistakes...)
}

func (s *Settings) setAPIKey(key string) error {
	if len(s.API.APIKeys) == 0 {
		s.API.APIKeys = []string{key}
	}
	return nil
}

func (s *Settings) setDeterministic(word string) (err error) {
	s.deterministicIsGiven = true
	s.Setup().Deterministic, err = flags.ParseBool(word)
	return err
}

var logLevels = map[string]slog.Level{
	"DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn, "WARNING": slog.LevelWarn,
	"ERROR": slog.LevelError, "CRITICAL": slog.LevelError,
}

func (s *Settings) setLogLevel(name string) error {
	level, ok := logLevels[strings.ToUpper(name)]
	if !ok {
		return fmt.Errorf("%q is not a level; use DEBUG, INFO, WARNING or ERROR", name)
	}
	s.LogLevel = level
	return nil
}
