package vector

import "golang.org/x/sys/cpu"

var avx2 = path{
	name: "AVX2", tiles: avx2Tiles, strips: avx2Strips,
	sumSquares: sumSquaresAVX2, maximum: maximumAVX2, scale: scaleAVX2, scaleBy: scaleByAVX2,
	addScaled: addScaledAVX2, rotate: rotateAVX2, expSum: expSumAVX2, sigmoidGate: sigmoidGateAVX2,
	softCap: softCapAVX2,
}

// supported lists the paths that this processor can run, fastest first.
// GODEBUG=cpu.avx512f=off or cpu.avx2=off hides a path.
func supported() []*path {
	// Every processor with these two also has the float16 conversions.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return []*path{&portable}
	}
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW {
		return []*path{&avx2, &portable}
	}
	// Only products are bound by arithmetic, so only they gain from the width.
	avx512 := avx2
	avx512.name = "AVX-512"
	avx512.tiles = avx512Tiles
	avx512.strips = avx512Strips
	return []*path{&avx512, &avx2, &portable}
}

func sumSquaresAVX2(x []float32) float32
func maximumAVX2(x []float32) float32
func scaleAVX2(out, x []float32, factor float32)
func scaleByAVX2(out, x, gain []float32, factor float32)
func addScaledAVX2(out, x []float32, factor float32)
func rotateAVX2(u, w, cos, sin []float32)
func expSumAVX2(out, x []float32, shift float32) float32
func sigmoidGateAVX2(out, gate, up []float32, linear, cubic float32)
func softCapAVX2(x []float32, limit float32)
