//go:build cuda

package product

/*
#include "operands.h"

typedef struct { const char *name; int group, record_inputs; } listed_decoder;

#define LIST_DECODER(DECODER, GROUP, RECORD_INPUTS) {#DECODER, GROUP, RECORD_INPUTS},

const listed_decoder listed_decoders[] = {DECODERS(LIST_DECODER)};
*/
import "C"

import (
	"fmt"
	"math/bits"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// BandRows is the unit in which the rows of a quantized matrix are stored.
const BandRows = C.BAND_ROWS

// wholeRow stands for the width of a group that is a whole row.
const wholeRow = 1 << 30

// decoder is a decoder of formats.cuh.
type decoder struct {
	// name and group are its name and its GROUP.
	name  string
	group int
	// recordInputs is its RECORD_INPUTS.
	recordInputs int
}

// id returns the part of its kernels' names that says which decoder they have.
func (d decoder) id() string { return fmt.Sprint(d.name, "_", d.group) }

// Weights is a matrix on the device, stored as product.h describes.
type Weights struct {
	// Rows and Cols are its outputs and its inputs.
	Rows, Cols int
	// decoder reads it, and is zero if there is none for its format.
	decoder decoder
	// bits is the size of an element.
	bits int
	// recordInputs is how many inputs share a record. It is a power of two, or zero if there are none.
	recordInputs int
	// These are where its parts start. Those that it lacks are zero.
	elements, records, rowScales driver.Ptr
	// end is where its last part ends.
	end driver.Ptr
}

// Bytes returns the memory that m takes, or an error if no kernel reads its format.
// m is BF16 or quantized.
func Bytes(d *driver.Device, m ops.Matrix) (int64, error) {
	w := WeightsOf(d, m)
	if w.decoder == (decoder{}) {
		return 0, fmt.Errorf("weights in %s cannot run on CUDA, where groups are multiples of 8; "+
			"use --device cpu or another --tensor-parallel-size", m.FormatName())
	}
	return int64(w.end) - int64(m.Addr), nil
}

// WeightsOf locates the parts of a matrix that Bytes accepts. How they are packed depends on
// the device's code path.
func WeightsOf(d *driver.Device, m ops.Matrix) Weights {
	w := Weights{Rows: m.Rows, Cols: m.Cols, bits: m.DType.Bits(), end: driver.Ptr(m.Addr)}
	take := func(bytes int) driver.Ptr {
		start := w.end
		w.end = start.Add(int(ops.Align(int64(bytes))))
		return start
	}
	if !m.Quantized() {
		w.decoder = decoder{name: "BF16"}
		w.elements = take(m.Rows * w.rowBytes())
		return w
	}
	w.decoder, w.recordInputs = decoderFor(d, m)
	rows := roundUp(m.Rows, BandRows)
	w.elements = take(rows * w.rowBytes())
	w.records = take(rows * w.rowRecordBytes())
	if m.HasRowScales() {
		w.rowScales = take(rows * ops.F32.Bytes())
	}
	return w
}

// decoderFor returns the first listed decoder that can hold a quantized matrix, and how
// many inputs then share a record.
func decoderFor(d *driver.Device, m ops.Matrix) (found decoder, recordInputs int) {
	// A group whose width is no power of two is stored as several that are.
	var group int
	switch groups := m.RowGroups(); {
	case groups == 1:
		group = wholeRow
	case groups > 1:
		group = 1 << bits.TrailingZeros(uint(m.Groups.Cols))
	}
	holds := map[string]bool{
		"NATIVE8":    TakesFP8(d, m),
		"ROW8":       m.DType == ops.FP8 && group == 0,
		"FP8":        m.DType == ops.FP8,
		"INT8":       m.DType == ops.U8,
		"SYMMETRIC4": m.DType == ops.U4 && !m.Groups.Zeros && m.Groups.Scales == ops.BF16,
		"INT4":       m.DType == ops.U4,
		"FP4":        m.DType == ops.FP4,
	}
	for _, listed := range C.listed_decoders {
		if name := C.GoString(listed.name); holds[name] && int(listed.group) <= group {
			return decoder{name, int(listed.group), int(listed.record_inputs)}, max(group, int(listed.record_inputs))
		}
	}
	return decoder{}, 0
}

func (w Weights) quantized() bool { return w.bits < ops.BF16.Bits() }

// rowBytes returns the size of a row's elements. A quantized row is padded to whole chunks.
func (w Weights) rowBytes() int {
	if w.quantized() {
		return roundUp(w.Cols*w.bits/8, chunkBytes)
	}
	return w.Cols * w.bits / 8
}

func (w Weights) rowRecordBytes() int { return w.recordBytes(w.Cols) }

// recordBytes returns the size of the records of so many inputs in one row.
func (w Weights) recordBytes(inputs int) int {
	if w.recordInputs == 0 {
		return 0
	}
	return driver.Blocks(inputs, w.recordInputs) * C.RECORD_BYTES
}

// rowRange returns count rows from first, which starts a band.
func (w Weights) rowRange(first, count int) Weights {
	w.elements = w.elements.Add(first * w.rowBytes())
	w.records = w.records.Add(first * w.rowRecordBytes())
	if w.rowScales != 0 {
		w.rowScales = w.rowScales.Add(first * ops.F32.Bytes())
	}
	w.Rows = count
	return w
}

func (w Weights) arguments() C.Weights {
	return C.Weights{
		elements: C.uint64_t(w.elements), records: C.uint64_t(w.records), row_scales: C.uint64_t(w.rowScales),
		chunk_count: C.int32_t(w.rowBytes() / chunkBytes), record_count: C.int32_t(w.rowRecordBytes() / C.RECORD_BYTES),
		record_shift: C.int32_t(bits.Len(uint(w.recordInputs) / 2)),
	}
}

// recordPlaces returns ProductArguments.record_places for steps of depth inputs.
func (w Weights) recordPlaces(depth int) (places [C.MOST_STEP_RECORDS]C.int32_t) {
	run := w.decoder.recordInputs
	for i := 0; run > 0 && i*run < depth; i++ {
		places[i] = C.int32_t(i * run / w.recordInputs * BandRows * C.RECORD_BYTES)
	}
	return places
}

// DeviceRows is an [ops.QuantizedRows] that has been copied to the device.
type DeviceRows struct {
	// Count is the number of rows.
	Count int
	// These are where its slices are.
	Elements, GroupScales, GroupZeros, RowScales driver.Ptr
}

// Pack queues the storing of rows in a quantized matrix, from its row first on.
func Pack(s *driver.Stream, m ops.Matrix, first int, rows DeviceRows) {
	w := WeightsOf(s.Device, m)
	a := C.PackArguments{
		weights: w.arguments(), elements: C.uint64_t(rows.Elements),
		group_scales: C.uint64_t(rows.GroupScales), group_zeros: C.uint64_t(rows.GroupZeros), row_scales: C.uint64_t(rows.RowScales),
		first_row: C.int32_t(first), cols: C.int32_t(m.Cols), group_cols: C.int32_t(m.Groups.Cols),
	}
	driver.Launch(s, driver.Kernel{Module: "pack", Name: "pack_" + w.decoder.id(), Grid: driver.Grid{X: rows.Count}, Threads: 256}, &a)
}

// dequantize queues the writing of the values that our kernel would decode, as row-major bfloat16.
func (w Weights) dequantize(s *driver.Stream, to driver.Ptr) {
	kernel := driver.Kernel{
		Module: "operands", Name: "dequantize_" + w.decoder.id(),
		Grid: driver.Grid{X: driver.Blocks(w.Rows, BandRows)}, Threads: C.DEQUANTIZE_THREADS,
	}
	driver.Launch(s, kernel, &C.DequantizeArguments{out: C.uint64_t(to), weights: w.arguments(), rows: C.int32_t(w.Rows), cols: C.int32_t(w.Cols)})
}

// Embed queues ops.Device.Embed for a quantized table. The rows of dst start on multiples of 16 bytes.
func (w Weights) Embed(s *driver.Stream, dst, ids ops.Tensor, firstID int, scale float32) {
	kernel := driver.Kernel{Module: "operands", Name: "embed_" + w.decoder.id(), Grid: driver.Grid{X: dst.Rows}, Threads: 256}
	driver.Launch(s, kernel, &C.QuantizedEmbedArguments{
		out: C.uint64_t(dst.Addr), out_stride: C.int32_t(dst.Stride), ids: C.uint64_t(ids.Addr), id_stride: C.int32_t(ids.Stride),
		table: w.arguments(), first_id: C.int32_t(firstID), table_rows: C.int32_t(w.Rows), cols: C.int32_t(w.Cols), scale: C.float(scale),
	})
}
