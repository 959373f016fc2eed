// Package product multiplies rows of bfloat16 activations by a weight matrix:
// plain or gated, dense or grouped by expert, in any format of [ops.Matrix].
//
// A row's result has the same bits whatever the other rows and their number. Each
// weight is first decoded to bfloat16, with its group's scale. Each output is then one
// float32 sum over the inputs in their order, which is multiplied by the row's scale, if
// there is one. The exception is fp8 with such scales on Hopper, where each row of
// activations is rounded to fp8 instead ([TakesFP8]). How the work is cut into tiles
// (plan.go), and among teams of warps (relay.cuh), changes only the speed. [Library] sends
// products of many rows to cuBLAS, once it has seen that cuBLAS gives the same bits.
//
// [Product.Run] queues a kernel and neither allocates nor waits. On Hopper that
// kernel starts reading its weights before the kernels ahead of it have ended, so
// the weights must be complete before any of those is queued. The kernel behind it
// starts only when all that were ahead of it have ended.
//
// The package also owns how quantized weights lie in memory: a keeper sizes them with
// [Bytes] and stores them with [Pack]. To add a format, write its decoder in formats.cuh,
// list it and its kernels in product.h, and say in weights.go which matrices it holds.
package product
