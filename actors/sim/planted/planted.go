// Package planted builds programs with bugs in the engine, for tests of whatever is
// meant to find them. The bugs go in through a build overlay, so the shipped source
// has no switch for any.
//
// One build has all of [Bugs], and [Variable] picks the one that a run has.
package planted

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Variable is the environment variable that takes a [Bug.Name]. Without it, no bug is active.
const Variable = "TROUPE_PLANTED_BUG"

// Bug is a mistake in the engine.
type Bug struct {
	// Name says what goes wrong.
	Name string
	// Report is how the simulator's report of it begins.
	Report string
	// edits make the mistake.
	edits []edit
}

// edit replaces a piece of source.
type edit struct {
	// file is relative to actors/internal.
	file string
	// old must be in it exactly once.
	old string
	// with takes its place. In it, PLANTED is true only while this bug is active.
	with string
}

// Build compiles a main package with every bug, and returns the program's path.
func Build(tb testing.TB, mainPackage string) string {
	tb.Helper()
	folder := tb.TempDir()
	program := filepath.Join(folder, "planted")
	goCommand(tb, "build", "-overlay", writeOverlay(tb, folder, editedSources(tb)), "-o", program, mainPackage)
	return program
}

// editedSources returns the text of each file that the bugs change or add, by its path.
func editedSources(tb testing.TB) map[string]string {
	internal := filepath.Join(goCommand(tb, "list", "-f", "{{.Dir}}", "troupe/actors"), "internal")
	sources := map[string]string{}
	for _, bug := range Bugs {
		active := fmt.Sprintf("(plantedBug == %q)", bug.Name)
		for _, e := range bug.edits {
			path := filepath.Join(internal, e.file)
			if sources[path] == "" {
				source, err := os.ReadFile(path)
				must(tb, err)
				sources[path] = string(source)
			}
			if count := strings.Count(sources[path], e.old); count != 1 {
				tb.Fatalf("%s: %s has %q %d times; update the edit in actors/sim/planted", bug.Name, e.file, e.old, count)
			}
			sources[path] = strings.Replace(sources[path], e.old, strings.ReplaceAll(e.with, "PLANTED", active), 1)
			folder := filepath.Dir(path)
			declaration := "package %s\nimport \"os\"\nvar plantedBug = os.Getenv(%q)\n"
			sources[filepath.Join(folder, "planted_bug.go")] = fmt.Sprintf(declaration, filepath.Base(folder), Variable)
		}
	}
	return sources
}

// writeOverlay puts sources in a folder, and returns the file for go build's -overlay.
func writeOverlay(tb testing.TB, folder string, sources map[string]string) string {
	replace := map[string]string{}
	for path, source := range sources {
		replace[path] = filepath.Join(folder, fmt.Sprint(len(replace), ".go"))
		must(tb, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	listing, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(tb, err)
	overlay := filepath.Join(folder, "overlay.json")
	must(tb, os.WriteFile(overlay, listing, 0o600))
	return overlay
}

// goCommand runs the go command and returns what it printed.
func goCommand(tb testing.TB, args ...string) string {
	var problems strings.Builder
	command := exec.Command("go", args...)
	command.Stderr = &problems
	output, err := command.Output()
	if err != nil {
		tb.Fatalf("go %s: %v\n%s", args[0], err, &problems)
	}
	return strings.TrimSpace(string(output))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
