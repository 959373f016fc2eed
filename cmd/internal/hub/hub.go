// Package hub turns a model's name into a local folder, downloading it from the
// Hugging Face hub if need be.
//
// It shares the cache of huggingface_hub in both directions: the same layout and
// the same locks. A file enters the cache only whole and with the right
// checksum, an interrupted download goes on where it stopped, a large file comes over
// several connections, and the token goes to no host but the hub. If the hub cannot be reached, a cached copy serves.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"troupe/cmd/internal/flags"
)

// Client fetches models.
type Client struct {
	Endpoint, CacheDir, Token string
	// Offline keeps to the cache.
	Offline bool
	Logger  *slog.Logger
	// Progress, if set, is told how far the downloads have come.
	Progress func(doneBytes, totalBytes int64)

	// firstPause is the wait before the first retry; each later one doubles it.
	firstPause time.Duration
	// silence is how long a connection may stay silent.
	silence time.Duration
	// pieceBytes is how much of a large file one request asks for.
	pieceBytes int64
	// pieces counts the pieces that are being fetched or wait to be written, over all files.
	pieces *semaphore.Weighted
	// symlink and hardLink are [os.Symlink] and [os.Link], unless such links are forbidden.
	symlink, hardLink func(target, path string) error
	// tokenIsRefused is set once the hub has answered without the token what it refused with it.
	tokenIsRefused atomic.Bool
}

// Want says which of a model's files are needed.
type Want uint8

// The sets of files.
const (
	// Settings is the configs, the tokenizer and the chat template.
	Settings Want = iota
	// Weights is those and the safetensors files.
	Weights
)

// FromEnvironment returns a client set up as huggingface_hub would be. A
// cacheDir or token that is not empty wins over the environment.
func FromEnvironment(getenv func(string) string, cacheDir, token string) *Client {
	variable := func(name string) string { return strings.TrimSpace(getenv(name)) }
	expand := func(path string) string { return expandHome(path, variable("HOME")) }
	caches := cmp.Or(variable("XDG_CACHE_HOME"), "~/.cache")
	home := expand(cmp.Or(variable("HF_HOME"), filepath.Join(caches, "huggingface")))
	isOn := func(name string) bool {
		on, _ := flags.ParseBool(variable(name)) // Any other word means off.
		return on
	}
	if token == "" && !isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		saved, _ := os.ReadFile(expand(cmp.Or(variable("HF_TOKEN_PATH"), filepath.Join(home, "token")))) // Most have none.
		token = cmp.Or(variable("HF_TOKEN"), variable("HUGGING_FACE_HUB_TOKEN"), string(saved))
	}
	symlink := os.Symlink
	if isOn("HF_HUB_DISABLE_SYMLINKS") {
		symlink = func(string, string) error { return errors.ErrUnsupported }
	}
	offline, _ := flags.ParseBool(cmp.Or(variable("HF_HUB_OFFLINE"), variable("TRANSFORMERS_OFFLINE")))
	silence, err := flags.ParseSeconds(variable("HF_HUB_DOWNLOAD_TIMEOUT"), time.Second)
	if err != nil {
		silence = 30 * time.Second
	}
	return &Client{
		Endpoint: strings.TrimRight(cmp.Or(variable("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		CacheDir: expand(cmp.Or(cacheDir, variable("HF_HUB_CACHE"), variable("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))),
		Token:    strings.Trim(token, "\uFEFF \t\r\n"),
		Offline:  offline, Logger: slog.Default(), firstPause: 500 * time.Millisecond, silence: silence,
		pieceBytes: pieceBytes, pieces: semaphore.NewWeighted(parallelPieces), symlink: symlink, hardLink: os.Link,
	}
}

// expandHome does what no shell has done for a path in JSON, YAML or a unit file.
func expandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(cmp.Or(home, "/"), path[1:])
	}
	return path
}

var (
	repoID   = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Find returns what name stands for: itself if it is a folder, or else a snapshot of
// that hub repository. It fetches only the small files, but with [Weights] it fails
// if the hub's listing or the cache shows that the weights cannot be had.
func (c *Client) Find(ctx context.Context, name, revision string, want Want) (Snapshot, error) {
	path := expandHome(name, os.Getenv("HOME"))
	info, err := os.Stat(path)
	id := strings.TrimRight(name, "/")
	switch {
	case err == nil && info.IsDir():
		folder, err := filepath.Abs(path)
		return Snapshot{Folder: folder}, err
	case err == nil:
		return Snapshot{}, misnamed{fmt.Errorf("%s is a file; name the folder that holds config.json", name)}
	case !repoID.MatchString(id):
		return Snapshot{}, misnamed{fmt.Errorf("%s is neither a folder (%w) nor a hub id such as ORG/NAME", name, errors.Unwrap(err))}
	}
	r := repository{client: c, id: id, revision: cmp.Or(revision, "main"), want: want}
	if !filepath.IsLocal(r.revision) {
		return Snapshot{}, misnamed{fmt.Errorf("%q is not a revision; name a branch, a tag or a commit", revision)}
	}
	if r.root, err = filepath.Abs(filepath.Join(c.CacheDir, "models--"+strings.ReplaceAll(id, "/", "--"))); err != nil {
		return Snapshot{}, err
	}
	return r.find(ctx)
}

// IsFolder reports whether name is a folder on this machine, and so no hub id.
func IsFolder(name string) bool {
	info, err := os.Stat(expandHome(name, os.Getenv("HOME")))
	return err == nil && info.IsDir()
}

// repository is one revision of one model, and its place in the cache.
type repository struct {
	client       *Client
	id, revision string
	want         Want
	root         string
}
