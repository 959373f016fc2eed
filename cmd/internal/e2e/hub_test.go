package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// startOpenHub returns a hub that holds no request back.
func startOpenHub(t *testing.T) *testHub {
	hub := startHub(t)
	close(hub.release)
	return hub
}

// serveOnce starts org/mini with more variables, checks its answer, and stops it.
func (h *testHub) serveOnce(t *testing.T, env ...string) *server {
	t.Helper()
	s := startModel(t, "org/mini", slices.Concat(h.env, env))
	s.expectHello()
	s.finish()
	return s
}

func TestExpiredTokenDoesNotBlockAPublicModel(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(saved, []byte("hf_expired\n"), 0o600))
	hub := startOpenHub(t)
	s := hub.serveOnce(t, "HF_TOKEN_PATH="+saved)
	if warnings := strings.Count(s.log(), "the hub refuses the token"); warnings != 1 || strings.Contains(s.log(), "hf_expired") {
		t.Errorf("%d warnings, or the log has the token", warnings)
	}

	hub.tokenRequests.Store(0)
	hub.serveOnce(t, "HF_TOKEN_PATH="+saved, "HF_TOKEN=hf_other", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1")
	if sent := hub.tokenRequests.Load(); sent > 0 {
		t.Errorf("a token was sent %d times", sent)
	}
}

func TestCacheWithoutSymbolicLinksIsFilled(t *testing.T) {
	hub := startOpenHub(t)
	hub.serveOnce(t, "HF_HUB_DISABLE_SYMLINKS=1")
	entries, _ := filepath.Glob(filepath.Join(hub.cache, "*", "snapshots", "*", "*"))
	for _, entry := range entries {
		if _, err := os.Readlink(entry); err == nil {
			t.Errorf("%s is a symbolic link", entry)
		}
	}
	hub.serveOnce(t, "HF_HUB_OFFLINE=1")
}

func TestRunOnDummyWeightsLeavesTheOfflineCopy(t *testing.T) {
	hub := startOpenHub(t)
	hub.serveOnce(t)
	hub.commit.Store('b')
	startModel(t, "org/mini", hub.env, "--load-format=dummy").finish()
	hub.serveOnce(t, "HF_HUB_OFFLINE=1")
}

func TestTruncatedBlobIsFetchedAgain(t *testing.T) {
	hub := startOpenHub(t)
	hub.serveOnce(t)
	must(t, os.Truncate(hub.blob(secondShard), 1<<20))
	must(t, os.Truncate(hub.blob("tokenizer.json"), 100))
	hub.serveOnce(t).expectLogged("has lost its end")
}

func TestWaitForAnothersDownloadIsLogged(t *testing.T) {
	hub := startOpenHub(t)
	locks := filepath.Join(hub.cache, ".locks", "models--org--mini")
	must(t, os.MkdirAll(locks, 0o777))
	lock, err := os.Create(filepath.Join(locks, secondShard+".lock"))
	must(t, err)
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	s := attach(launch(t, hub.env, serveArgs("org/mini")...))
	s.expectLogged("waiting for another process that is downloading " + secondShard)
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_UN))
	must(t, lock.Close())
	s.waitReady()
	s.finish()
}

func TestLargeFileComesInPieces(t *testing.T) {
	padded := func(content []byte) []byte { return append(bytes.Repeat([]byte(" "), 16<<20), content...) }
	hub := startHubOf(t, editedModel(t, "generation_config.json", padded))
	close(hub.release)
	hub.serveOnce(t)
	if pieces := hub.rangeRequests.Load(); pieces != 2 {
		t.Errorf("the file came in %d pieces", pieces)
	}
}
