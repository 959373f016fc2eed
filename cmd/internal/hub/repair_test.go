package hub

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFileThatLostItsEndIsCompleted(t *testing.T) {
	for name, prepare := range map[string]func(m *mockHub, c *Client){
		"symbolic links": func(*mockHub, *Client) {},
		"hard links":     func(_ *mockHub, c *Client) { c.symlink = func(string, string) error { return errors.ErrUnsupported } },
		"no sizes":       func(m *mockHub, _ *Client) { m.listsNoSizes = true },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t)
			c := m.client(t)
			prepare(m, c)
			folder := expectModel(t, m, c, "")
			must(t, os.Truncate(filepath.Join(folder, firstShard), 7000))
			must(t, os.Truncate(filepath.Join(folder, indexFile), 0))
			must(t, os.Truncate(filepath.Join(folder, "config.json"), 5))
			must(t, os.Remove(filepath.Join(folder, "config.json")))
			expectModel(t, m, c, "")
			if m.count("storage", "bytes=7000-") != 1 || m.count("storage", "model-2") != 1 {
				t.Errorf("it fetched more than what was lost: %q", m.seen)
			}
		})
	}
}

func TestEditedFileIsKept(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	path := filepath.Join(expectModel(t, m, c, ""), "config.json")
	for _, edit := range []string{`{"a": 1}`, `{"model_type": "longer than it was"}`} {
		must(t, os.WriteFile(path, []byte(edit), 0o666))
		_, err := fetchWhole(t, c, testRepo, "")
		if got, _ := os.ReadFile(path); string(got) != edit || err != nil {
			t.Errorf("the edit %s became %s: %v", edit, got, err)
		}
	}
}

// A file system with no links of either kind leaves each file in the snapshot alone.
func TestSnapshotWithNoBlobsServesAndIsRepaired(t *testing.T) {
	m := newMockHub(t)
	c := m.client(t)
	c.symlink = func(string, string) error { return errors.ErrUnsupported }
	c.hardLink = c.symlink
	folder := expectModel(t, m, c, "")
	if blobs, _ := filepath.Glob(filepath.Join(c.CacheDir, "*", "blobs", "*")); blobs != nil {
		t.Errorf("the cache has %q as well", blobs)
	}
	must(t, os.Truncate(filepath.Join(folder, firstShard), 7000))
	expectModel(t, m, c, "")
	if m.count("storage") != 3 {
		t.Errorf("it fetched more than what was lost: %q", m.seen)
	}
}
