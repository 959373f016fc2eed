//go:build cuda

package driver

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { maxArgumentBytes = 4096 };

typedef struct { unsigned grid[3], threads, sharedBytes, cluster, overlap; } shape;

static CUresult launch(CUfunction function, CUstream stream, shape s, const void *arguments, size_t bytes) {
	// The driver reads the C struct's size, which alignment can make larger than Go's.
	_Alignas(64) char padded[maxArgumentBytes];
	memcpy(padded, arguments, bytes);
	void *parameters[] = {padded};
	CUlaunchAttribute attributes[2];
	unsigned count = 0;
	if (s.overlap) {
		attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
		attributes[count++].value.programmaticStreamSerializationAllowed = 1;
	}
	if (s.cluster > 1) {
		attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
		attributes[count].value.clusterDim.x = s.cluster;
		attributes[count].value.clusterDim.y = 1;
		attributes[count++].value.clusterDim.z = 1;
	}
	CUlaunchConfig config = {s.grid[0], s.grid[1], s.grid[2], s.threads, 1, 1, s.sharedBytes, stream, attributes, count};
	return cuLaunchKernelEx(&config, function, parameters, NULL);
}

typedef CUresult (*parameterInfo)(CUfunction, size_t, size_t *, size_t *);

static parameterInfo findParameterInfo() { return dlsym(RTLD_DEFAULT, "cuFuncGetParamInfo"); }

// argumentBytes gives zero without info.
static CUresult argumentBytes(parameterInfo info, CUfunction function, size_t *bytes) {
	size_t offset;
	*bytes = 0;
	return info ? info(function, 0, &offset, bytes) : CUDA_SUCCESS;
}
*/
import "C"

import (
	"embed"
	"fmt"
	"unsafe"
)

// Each NAME.cu under gpu/internal/cuda gives NAME.sm_80.fatbin and NAME.sm_90a.fatbin.
//
//go:embed images/*.fatbin
var images embed.FS

// parameterInfo is nil before CUDA 12.4, whose drivers lack the call. It is looked up as the
// process starts. A later lookup would wait for cuBLAS to load, and delay a new worker.
var parameterInfo = C.findParameterInfo()

// Grid counts blocks. Y and Z may be left zero for one. With X zero nothing runs.
type Grid struct{ X, Y, Z int }

// Blocks returns how many blocks cover count items.
func Blocks(count, perBlock int) int { return (count + perBlock - 1) / perBlock }

// Kernel says what to launch, and how.
type Kernel struct {
	// Module is the source file's name without .cu, and Name an extern "C" kernel in it.
	Module, Name string
	Grid         Grid
	Threads      int
	// SharedBytes is dynamic shared memory, up to Device.SharedBytes.
	SharedBytes int
	// Cluster is the blocks of a cluster along X. Above one it needs Hopper.
	Cluster int
	// Overlap lets the kernel start, on Hopper, before the one ahead of it has
	// ended. It must then call await_inputs (common.cuh) in every block before
	// it writes anything, or reads what any earlier kernel writes.
	Overlap bool
}

// Launch queues a kernel whose one parameter is a struct laid out as A.
func Launch[A any](s *Stream, k Kernel, arguments *A) {
	if k.Grid.X == 0 {
		return
	}
	shape := C.shape{
		grid:    [3]C.unsigned{C.unsigned(k.Grid.X), C.unsigned(max(k.Grid.Y, 1)), C.unsigned(max(k.Grid.Z, 1))},
		threads: C.unsigned(k.Threads), sharedBytes: C.unsigned(k.SharedBytes), cluster: C.unsigned(k.Cluster),
	}
	if k.Overlap && s.Device.Hopper && s.Device.canOverlap {
		shape.overlap = 1
	}
	bytes := int(unsafe.Sizeof(*arguments))
	s.Queue(k.Name, func() error {
		f, err := s.Device.function(k.Module, k.Name)
		if err != nil {
			return err
		}
		if !f.takes(bytes) {
			return fmt.Errorf("the kernel takes %d bytes of arguments, but %T has %d", f.argumentBytes, *arguments, bytes)
		}
		return check(C.launch(f.handle, s.handle(), shape, unsafe.Pointer(arguments), C.size_t(bytes)))
	})
}

type function struct {
	handle C.CUfunction
	// argumentBytes is the size of its parameter, or zero if the driver cannot tell.
	argumentBytes int
}

// takes allows for the padding of a struct that holds a tensor map.
func (f *function) takes(bytes int) bool {
	return bytes <= C.maxArgumentBytes && (f.argumentBytes == 0 || bytes == f.argumentBytes || (bytes+63)/64*64 == f.argumentBytes)
}

// function finds a kernel, loading it on first use. The context is bound.
func (d *Device) function(module, name string) (*function, error) {
	d.loading.Lock()
	defer d.loading.Unlock()
	key := [2]string{module, name}
	if f, ok := d.functions[key]; ok {
		return f, nil
	}
	loaded, err := d.module(module)
	if err != nil {
		return nil, fmt.Errorf("load %s.cu: %w", module, err)
	}
	symbol := C.CString(name)
	defer C.free(unsafe.Pointer(symbol))
	var handle C.CUfunction
	var bytes C.size_t
	var staticBytes C.int
	result := C.cuModuleGetFunction(&handle, loaded, symbol)
	if result == 0 {
		result = C.cuFuncGetAttribute(&staticBytes, C.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle)
	}
	if result == 0 {
		result = C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, C.int(d.SharedBytes)-staticBytes)
	}
	if result == 0 {
		// Kernels share a multiprocessor only if they agree on how its memory is split.
		result = C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, C.CU_SHAREDMEM_CARVEOUT_MAX_SHARED)
	}
	if result == 0 {
		result = C.argumentBytes(parameterInfo, handle, &bytes)
	}
	if err := check(result); err != nil {
		return nil, fmt.Errorf("find the kernel in %s.cu: %w", module, err)
	}
	d.functions[key] = &function{handle, int(bytes)}
	return d.functions[key], nil
}

func (d *Device) module(name string) (C.CUmodule, error) {
	if loaded, ok := d.modules[name]; ok {
		return loaded, nil
	}
	target := "sm_80"
	if d.Hopper {
		target = "sm_90a"
	}
	image, err := images.ReadFile("images/" + name + "." + target + ".fatbin")
	if err != nil {
		return nil, err
	}
	// The driver may read the image whenever it first needs a kernel, so the copy is never freed.
	var loaded C.CUmodule
	if err := check(C.cuModuleLoadData(&loaded, C.CBytes(image))); err != nil {
		return nil, err
	}
	d.modules[name] = loaded
	return loaded, nil
}
