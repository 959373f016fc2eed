package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It is generous because nothing here measures speed.
const patience = 3 * time.Minute

var (
	device = cmp.Or(os.Getenv("TROUPE_DEVICE"), "cpu")
	onGPU  = device == "cuda"

	// root is the checkout, and the others are paths below it.
	root          = findRoot()
	miniModel     = filepath.Join(root, "testdata", "gemma-4-mini")
	miniAssistant = filepath.Join(root, "testdata", "gemma-4-mini-assistant")

	// binary is the troupe under test.
	binary string
)

func TestMain(m *testing.M) {
	code, err := runWithBinary(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runWithBinary(m *testing.M) (code int, err error) {
	if prebuilt := os.Getenv("TROUPE_BIN"); prebuilt != "" {
		if binary, err = filepath.Abs(filepath.Join(prebuilt, "troupe")); err != nil {
			return 1, err
		}
		return m.Run(), nil
	}
	folder, err := os.MkdirTemp("", "troupe-e2e")
	if err != nil {
		return 1, err
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(folder)) }()
	binary = filepath.Join(folder, "troupe")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/troupe")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("build troupe: %w\n%s", err, output)
	}
	return m.Run(), nil
}

// listSources keeps go test from repeating a cached result once the binary's sources have changed.
// It does not see them built, but it follows the files and folders that are listed while a test runs.
var listSources = sync.OnceValue(func() error {
	for _, source := range []string{"go.mod", "go.sum", "actors", "cmd", "gpu", "http", "messages", "tracing"} {
		if err := filepath.WalkDir(filepath.Join(root, source), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
})

// findRoot returns the nearest folder, from the working one upward, that holds
// the test model.
func findRoot() string {
	folder, err := os.Getwd()
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "testdata", "gemma-4-mini")); err == nil {
			return folder
		}
	}
	panic("run these tests inside a checkout of troupe")
}

// eventually waits until condition holds.
func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// must ends the test on an error.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
