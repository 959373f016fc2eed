//go:build cuda

package driver

/*
#include <cuda.h>
#include <string.h>

static CUresult encode(void *to, CUtensorMapDataType type, int rank, CUdeviceptr base, const cuuint64_t *sizes,
		const cuuint64_t *strides, const cuuint32_t *box, CUtensorMapSwizzle swizzle) {
	CUtensorMap map; // Go cannot give the 64-byte alignment that this needs.
	const cuuint32_t steps[] = {1, 1, 1, 1, 1};
	// Promoting requests to 256 bytes costs a product 5% of its read rate on an H200.
	CUresult result = cuTensorMapEncodeTiled(&map, type, rank, (void *)base, sizes, strides, box, steps,
		CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
	memcpy(to, &map, sizeof map);
	return result;
}
*/
import "C"

import "unsafe"

// TensorMap is a CUtensorMap for Hopper's bulk tensor copies. It goes first in
// a kernel's arguments, since C aligns it to 64 bytes.
type TensorMap [16]uint64

// Tiling describes a tensor of up to five dimensions, innermost first, and the
// box that one copy moves. Elements outside the tensor read as zero.
type Tiling struct {
	Base Ptr
	// ElementBytes is 1, 2, 4 or 8.
	ElementBytes int
	// Sizes and Box count elements. StrideBytes leaves out the innermost dimension.
	Sizes, StrideBytes, Box []int
	// SwizzleBytes is 0, 32, 64 or 128.
	SwizzleBytes int
}

// TensorMap encodes a tiling. It needs Hopper.
func (s *Stream) TensorMap(t Tiling) TensorMap {
	var sizes, strides [5]C.cuuint64_t
	var box [5]C.cuuint32_t
	for i := range t.Sizes {
		sizes[i], box[i] = C.cuuint64_t(t.Sizes[i]), C.cuuint32_t(t.Box[i])
	}
	for i, stride := range t.StrideBytes {
		strides[i] = C.cuuint64_t(stride)
	}
	element := [...]C.CUtensorMapDataType{
		1: C.CU_TENSOR_MAP_DATA_TYPE_UINT8, 2: C.CU_TENSOR_MAP_DATA_TYPE_UINT16, 4: C.CU_TENSOR_MAP_DATA_TYPE_UINT32,
		8: C.CU_TENSOR_MAP_DATA_TYPE_UINT64,
	}[t.ElementBytes]
	swizzle := [...]C.CUtensorMapSwizzle{
		1: C.CU_TENSOR_MAP_SWIZZLE_32B, 2: C.CU_TENSOR_MAP_SWIZZLE_64B, 4: C.CU_TENSOR_MAP_SWIZZLE_128B,
	}[t.SwizzleBytes/32]
	var encoded TensorMap
	s.Fail(s.Device.call("encode a tensor map", func() C.CUresult {
		return C.encode(unsafe.Pointer(&encoded), element, C.int(len(t.Sizes)), C.CUdeviceptr(t.Base),
			&sizes[0], &strides[0], &box[0], swizzle)
	}))
	return encoded
}
