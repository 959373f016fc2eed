// Package doctest lets a test keep the generated part of a document up to date.
// No program of the product imports it.
package doctest

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated part of a document")

// Check fails unless the document at path ends with generated, after a mark that names
// command. With the flag -update it rewrites that part instead.
func Check(t *testing.T, path, command, generated string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	mark := "<!-- The rest is written by: " + command + " -->\n"
	prose, _, _ := strings.Cut(string(page), mark)
	want := prose + mark + generated
	if string(page) == want {
		return
	}
	if !*update {
		t.Fatalf("%s is stale; run: %s", path, command)
	}
	if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
		t.Fatal(err)
	}
}
