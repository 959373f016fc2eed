//go:build long || cuda

// Package dynlib opens NVIDIA's libraries at run time, wherever the system,
// conda or pip put them, so that one binary serves CUDA 12 and 13.
package dynlib

// #cgo LDFLAGS: -ldl
// #define _GNU_SOURCE
// #include <dlfcn.h>
// #include <link.h>
// #include <stdlib.h>
//
// // dlerror is for the thread that failed, so one call does both.
// static void *openLibrary(const char *path, char **problem) {
// 	void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
// 	if (!handle) *problem = dlerror();
// 	return handle;
// }
//
// static const char *loadedPath(const char *file) {
// 	struct link_map *map;
// 	void *handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
// 	return handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map) ? map->l_name : "";
// }
import "C"

import (
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// Library says what to open.
type Library struct {
	// Name is for people, and Install tells them how to get it.
	Name, Install string
	// Files are the names that will do, best first.
	Files []string
}

// Open loads the library for the life of the process and returns the addresses
// of the given functions. A child takes the file that the front holds, and does
// not search.
func (l Library) Open(functions ...string) ([]unsafe.Pointer, error) {
	for _, file := range l.Files {
		if path := heldPath(file); path != "" {
			if err := loadHeldNeeds(path); err != nil {
				return nil, err
			}
			return open(path, functions)
		}
	}
	var broken []string
	for path := range candidates(l.Files) {
		addresses, err := open(path, functions)
		if err == nil {
			remember(path)
			return addresses, nil
		}
		if !strings.HasPrefix(err.Error(), path+": cannot open shared object file") {
			broken = append(broken, "; "+err.Error())
		}
	}
	return nil, fmt.Errorf("cannot find %s (%s) in the system's, conda's or pip's folders%s. "+
		"Install it with %s, or add its folder to LD_LIBRARY_PATH",
		l.Name, strings.Join(l.Files, " or "), strings.Join(broken, ""), l.Install)
}

// Locate returns where the system's loader finds a library, or "" if it finds none.
// That loads the library, but calls none of its functions.
func Locate(file string) string {
	if _, err := open(file, nil); err != nil {
		return ""
	}
	return pathOf(file)
}

// pathOf returns where a library was loaded from, or "" if it is not loaded.
func pathOf(file string) string {
	name := C.CString(file)
	defer C.free(unsafe.Pointer(name))
	return C.GoString(C.loadedPath(name))
}

func open(path string, functions []string) ([]unsafe.Pointer, error) {
	runtime.LockOSThread() // The text of dlerror lasts until this thread's next call.
	defer runtime.UnlockOSThread()
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var problem *C.char
	handle := C.openLibrary(name, &problem)
	if handle == nil {
		return nil, fmt.Errorf("%s", C.GoString(problem))
	}
	addresses := make([]unsafe.Pointer, len(functions))
	for i, function := range functions {
		symbol := C.CString(function)
		addresses[i] = C.dlsym(handle, symbol)
		C.free(unsafe.Pointer(symbol))
		if addresses[i] == nil {
			return nil, fmt.Errorf("%s lacks %s", path, function)
		}
	}
	return addresses, nil
}
