//go:build long

package hub

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const realRepo = "HuggingFaceTB/SmolLM2-135M-Instruct"

// python runs code with huggingface_hub as hub, and returns what it prints.
func python(t *testing.T, cache, code string, env ...string) string {
	t.Helper()
	if os.Getenv("TROUPE_PYTHON") == "" {
		t.Skip("TROUPE_PYTHON must name a Python that has huggingface_hub")
	}
	command := exec.Command(os.Getenv("TROUPE_PYTHON"), "-c", "import sys, huggingface_hub as hub; repo = sys.argv[1]; "+code, realRepo)
	command.Env, command.Stderr = append(os.Environ(), append(env, "HF_HUB_CACHE="+cache)...), t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}

func TestPythonReadsOurCache(t *testing.T) {
	c := FromEnvironment(os.Getenv, t.TempDir(), "")
	folder, err := fetchWhole(t, c, realRepo, "")
	if err != nil {
		t.Fatal(err)
	}
	got := python(t, c.CacheDir, "print(hub.hf_hub_download(repo, 'model.safetensors'), hub.scan_cache_dir().warnings)", "HF_HUB_OFFLINE=1")
	if want := filepath.Join(folder, singleFile) + " []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWeReadPythonsCache(t *testing.T) {
	c := FromEnvironment(os.Getenv, t.TempDir(), "")
	want := python(t, c.CacheDir, "print(hub.snapshot_download(repo, allow_patterns=['config.json', 'model.safetensors']))")
	c.Progress = func(int64, int64) { t.Error("the weights were downloaded again") }
	for _, c.Offline = range []bool{true, false} {
		if got, err := fetchWhole(t, c, realRepo, ""); got != want || err != nil {
			t.Errorf("offline %v: got %s, %v; want %s", c.Offline, got, err, want)
		}
	}
}
