//go:build cuda

package attention

// #include "arguments.h"
import "C"

import (
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// launchThinWindow queues the kernels of attention_window.cu in place of k, if k's
// blocks would leave most of the card idle. It reports whether it did.
func (k kernel) launchThinWindow(s *driver.Stream, w work) bool {
	a, d := &w.arguments, s.Device
	jobs := w.tiles * int(a.kv_heads)
	if k.family != "decode" || a.window == 0 || a.head_dim != 256 || jobs > d.Multiprocessors/4 {
		return false
	}
	stepKeys := C.SHORT_STEP_KEYS
	recordBytes := C.SHORT_RECORD_BYTES
	if d.Hopper {
		stepKeys = C.LONG_STEP_KEYS
		recordBytes = C.LONG_RECORD_BYTES
	}
	// The first key may be the last of its step.
	keys := int(a.window) + w.pairs/int(a.ratio) - 1
	steps := 1 + driver.Blocks(keys-1, stepKeys)
	a.window_steps = C.int(steps)

	slices := int(a.head_dim) / C.VALUE_SLICE_DIMS
	sliceBytes := steps * stepKeys * int(a.key_bytes) / slices
	recordsBytes := steps * int(a.slot_pairs) * recordBytes
	stepBytes := stepKeys * (int(a.key_bytes) + C.ROW_PADDING_BYTES)
	launch := func(name string, depth, threads, sharedBytes int) {
		driver.Launch(s, driver.Kernel{
			Module: "attention_window", Name: name + k.variant,
			Grid:    driver.Grid{X: int(a.kv_heads), Y: w.tiles, Z: depth},
			Threads: threads, SharedBytes: sharedBytes, Overlap: true,
		}, a)
	}

	// The blocks of the single kernel wait for each other, so the card must hold them all at once.
	wholeBytes := sliceBytes + max(recordsBytes, C.WHOLE_WINDOW_WEIGHERS*stepBytes)
	wholeFits := jobs*slices <= d.Multiprocessors && wholeBytes <= d.SharedBytes && steps <= slices*C.WHOLE_WINDOW_WEIGHERS
	if !d.Hopper && wholeFits {
		launch("attention_window_", slices, C.WHOLE_WINDOW_THREADS, wholeBytes)
		return true
	}
	if sliceBytes+recordsBytes > d.SharedBytes {
		return false
	}
	scoresBytes := stepKeys * decodePairs * ops.F32.Bytes()
	queriesBytes := int(a.slot_pairs) * (int(a.head_dim)*ops.BF16.Bytes() + C.ROW_PADDING_BYTES)
	launch("attention_weights_", steps, C.WINDOW_THREADS, scoresBytes+stepBytes+queriesBytes)
	launch("attention_values_", slices, C.WINDOW_THREADS, sliceBytes+recordsBytes)
	return true
}
