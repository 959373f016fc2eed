//go:build long || cuda

package dynlib

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"troupe/messages"
)

// opened has the paths of the libraries that Open has loaded.
var opened struct {
	sync.Mutex
	paths []string
}

// Opened returns the paths of the libraries that Open has loaded, and of NVIDIA's
// libraries that those need. The front holds them for its children.
func Opened() []string {
	opened.Lock()
	defer opened.Unlock()
	return slices.Clone(opened.paths)
}

// remember adds a loaded library to Opened, after those that it needs.
func remember(file string) {
	path := pathOf(file)
	for _, needed := range nvidiaNeeds(path) {
		remember(needed)
	}
	opened.Lock()
	defer opened.Unlock()
	if path != "" && !slices.Contains(opened.paths, path) {
		opened.paths = append(opened.paths, path)
	}
}

// nvidiaNeeds returns the CUDA libraries that the one at path links, as cuBLAS does
// cuBLASLt. The driver is left out, since the program itself links it.
func nvidiaNeeds(path string) []string {
	library, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = library.Close() }()  // It was only read.
	needs, _ := library.ImportedLibraries() // The loader will report a damaged one.
	return slices.DeleteFunc(needs, func(file string) bool {
		return !strings.HasPrefix(file, "libcu") || strings.HasPrefix(file, "libcuda.")
	})
}

// heldPath returns the path of the library that the front holds under a file name,
// or "" if it holds none.
func heldPath(file string) string {
	for _, entry := range filepath.SplitList(os.Getenv(messages.LibrariesVariable)) {
		descriptor, found := strings.CutPrefix(entry, file+"=")
		if !found {
			continue
		}
		// While the file is still in a folder, load it from there: it may look for
		// optional parts beside itself.
		path, _ := os.Readlink(descriptor)
		inFolder, _ := os.Stat(path)
		held, _ := os.Stat(descriptor)
		if os.SameFile(inFolder, held) {
			return path
		}
		return descriptor
	}
	return ""
}

// loadHeldNeeds loads the held libraries that the one at path needs. The loader then
// knows them by name, and does not search for them.
func loadHeldNeeds(path string) error {
	for _, file := range nvidiaNeeds(path) {
		needed := heldPath(file)
		if needed == "" {
			continue
		}
		if err := loadHeldNeeds(needed); err != nil {
			return err
		}
		if _, err := open(needed, nil); err != nil {
			return err
		}
	}
	return nil
}
