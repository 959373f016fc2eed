package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const (
	indexFile  = "model.safetensors.index.json"
	singleFile = "model.safetensors"
)

// settingsFiles are fetched if the repository has them.
var settingsFiles = []string{
	"config.json", "generation_config.json", "processor_config.json", "preprocessor_config.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
	"added_tokens.json", "additional_chat_templates/default.jinja", "additional_chat_templates/tool_use.jinja",
	"hf_quant_config.json", "quantize_config.json", "quant_config.json", "adapter_config.json",
}

func (r repository) snapshotDir(commit string) string {
	return filepath.Join(r.root, "snapshots", commit)
}

func (r repository) refPath() string { return filepath.Join(r.root, "refs", r.revision) }

// cached returns the revision's snapshot, or an error that says what it lacks.
func (r repository) cached() (string, error) {
	commit := r.revision
	if !commitID.MatchString(commit) {
		ref, _ := os.ReadFile(r.refPath()) // With no ref there is no commit, as reported below.
		commit = strings.TrimSpace(string(ref))
	}
	folder := r.snapshotDir(commit)
	if !commitID.MatchString(commit) || !exists(folder) {
		return "", fmt.Errorf("%s has no revision %s of it", r.client.CacheDir, r.revision)
	}
	if r.want == Settings {
		return folder, nil
	}
	shards, err := shardsOf(folder)
	if err != nil {
		return "", err
	}
	for _, name := range append(shards, "config.json") {
		if !exists(filepath.Join(folder, name)) {
			return "", fmt.Errorf("%s lacks %s", folder, name)
		}
	}
	return folder, nil
}

func (r repository) hasCachedWeights() bool {
	r.want = Weights
	_, missing := r.cached()
	return missing == nil
}

// shardsOf returns the weight files that a snapshot's index names, or the single
// file if it has that or no index.
func shardsOf(folder string) ([]string, error) {
	data, err := os.ReadFile(filepath.Join(folder, indexFile))
	if errors.Is(err, os.ErrNotExist) || exists(filepath.Join(folder, singleFile)) {
		return []string{singleFile}, nil
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err == nil {
		err = json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &index)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", indexFile, err)
	}
	shards := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if at := slices.IndexFunc(shards, func(name string) bool { return !filepath.IsLocal(name) }); at >= 0 {
		return nil, fmt.Errorf("%s names %q, which is outside the model's folder", indexFile, shards[at])
	}
	return shards, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// saveRef points the revision at commit. It writes nothing if that is so
// already, so that a read-only cache serves.
func (r repository) saveRef(commit string) error {
	path := r.refPath()
	if old, _ := os.ReadFile(path); r.revision == commit || string(old) == commit {
		return nil
	}
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(draft, []byte(commit), 0o666); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// checkRoom refuses a download that the disk cannot hold.
func checkRoom(folder string, neededBytes int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(folder, &disk); err != nil || disk.Blocks == 0 {
		return nil // The file system does not say, so a write will.
	}
	if freeBytes := int64(disk.Bavail) * disk.Bsize; neededBytes > freeBytes {
		return fmt.Errorf("it needs %.1f GB and %.1f GB are free: %w", float64(neededBytes)/1e9, float64(freeBytes)/1e9, syscall.ENOSPC)
	}
	return nil
}
