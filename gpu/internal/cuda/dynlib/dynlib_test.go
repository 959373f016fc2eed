//go:build long || cuda

package dynlib

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"troupe/messages"
)

// standIn is laid out as cuBLAS is: it needs a second library from its own folder.
var standIn = Library{Name: "the stand-in", Files: []string{"libcutest.so.1"}}

// TestMain lets the test binary be a child, since a process loads a library only once.
func TestMain(m *testing.M) {
	if os.Getenv("TROUPE_TEST_CHILD") == "" {
		os.Exit(m.Run())
	}
	if _, err := standIn.Open("outer"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Print(strings.Join(Opened(), "\n"))
}

func TestAChildLoadsHeldLibrariesThatHaveBeenRemoved(t *testing.T) {
	folder := t.TempDir()
	build := exec.Command("sh", "-ec", `
		echo 'int inner(void) { return 1; }' | cc -shared -fPIC -x c - -o libcutestLt.so.1 -Wl,-soname,libcutestLt.so.1
		echo 'int inner(void); int outer(void) { return inner(); }' |
			cc -shared -fPIC -x c - -o libcutest.so.1 -Wl,-soname,libcutest.so.1 -L. -l:libcutestLt.so.1 -Wl,-rpath,'$ORIGIN'`)
	build.Dir = folder
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	held := messages.Held{Environment: []string{"TROUPE_TEST_CHILD=1", "LD_LIBRARY_PATH=" + folder}}
	runChild := func() (string, error) {
		output, err := held.Command([]string{os.Args[0]}, nil).Output()
		return string(output), err
	}
	paths, err := runChild()
	if want := folder + "/libcutestLt.so.1\n" + folder + "/libcutest.so.1"; err != nil || paths != want {
		t.Fatalf("the child opened %q (%v), want %q", paths, err, want)
	}
	var entries []string
	for path := range strings.SplitSeq(paths, "\n") {
		file, err := os.Open(path)
		if err == nil {
			file, err = messages.Hold(file)
		}
		if err != nil || os.Remove(path) != nil {
			t.Fatalf("hold and remove %s: %v", path, err)
		}
		held.Files = append(held.Files, file)
		entries = append(entries, filepath.Base(path)+"="+messages.HeldPath(file))
	}
	if said, err := runChild(); err == nil || !strings.Contains(said, "cannot find the stand-in") {
		t.Fatalf("a child that searches said %q (%v)", said, err)
	}
	held.Environment = append(held.Environment, messages.LibrariesVariable+"="+strings.Join(entries, ":"))
	if said, err := runChild(); err != nil {
		t.Errorf("%v: %s", err, said)
	}
}

func TestLocateFindsALibraryThatIsNotYetLoaded(t *testing.T) {
	file := filepath.Join(t.TempDir(), "libcualone.so.1")
	if output, err := exec.Command("cc", "-shared", "-x", "c", os.DevNull, "-o", file).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if path := Locate(file); path != file {
		t.Errorf("%s is at %q", file, path)
	}
	if path := Locate("libcumissing.so.1"); path != "" {
		t.Errorf("a missing library is at %q", path)
	}
}
