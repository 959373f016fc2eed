// Package ops is the boundary between models and hardware. A model is plain
// math over a Device; a back end implements Device for a worker and Store for
// a keeper, and knows nothing of models, requests or frames.
//
// # Order and errors
//
// One goroutine, locked to its thread, opens a Device and makes every call on
// it. Ops take effect in the order given and may run later, so a back end is
// free to hold one back and fuse it with the next. They return no error: the
// first failure sticks, and Download reports it.
//
// # Numbers
//
// Activations have the compute format (F32 or BF16) unless an op says
// otherwise. Gains and other vectors are F32. Sums run in float32. No row's
// result depends on another row's values, since padding rows hold anything, NaN
// included. Given the same inputs an op gives the same bits, on every rank:
// ranks sample apart and must agree.
//
// # Graphs
//
// Whatever differs between two decode steps of one shape is in device memory.
// The Go values that ops receive are the same for both, so a Capturer can
// record each half of a round once and replay it.
package ops
