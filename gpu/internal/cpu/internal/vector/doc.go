// Package vector holds the CPU's inner loops: one matrix-product tile, the decoding
// of quantized weights, and a few passes over float32 slices. Each is in plain Go and
// in AVX2, and the first two in AVX-512 too. The widest set that the processor has is
// chosen at start.
//
// Every output of a product is one chain of multiply-adds in the order of its
// inputs, so it does not depend on how many rows or panels are computed
// together. The AVX2 and AVX-512 paths give the same bits; the portable one may
// differ from them by rounding. Nothing here starts a goroutine.
package vector
