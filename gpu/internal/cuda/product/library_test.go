//go:build cuda

package product

import (
	"bytes"
	"testing"

	"troupe/gpu/internal/cuda/cublas"
	"troupe/gpu/internal/ops"
)

// narrowProduct has few outputs and many inputs, which cuBLAS likes to split.
func narrowProduct(t *testing.T) (*Library, Product) {
	const tokens, outputs, inputs = 64, 256, 21504
	r := newRig(t)
	library := must(OpenLibrary(r.stream, LibraryMemory{Probe: r.alloc(ProbeBytes)}))
	t.Cleanup(func() { must(0, library.Close()) })
	w := WeightsOf(r.stream.Device, ops.Matrix{Addr: r.random(outputs, inputs, true).Addr, Rows: outputs, Cols: inputs, DType: ops.BF16})
	return library, Product{Out: r.tensor(tokens, outputs), X: r.random(tokens, inputs, false), Weights: w}
}

func TestAlgorithmIsComparedDuringCapture(t *testing.T) {
	library, p := narrowProduct(t)
	s := library.stream
	graph := must(s.Capture(func() { library.Linear(p.Out, p.X, p.Weights) }))
	defer func() { must(0, graph.Close()) }()
	if library.chosen[cublas.ProblemOf(p.Out, p.X)] == nil {
		t.Errorf("none of %d algorithms gave our kernel's bits", len(library.matches))
	}
	if !bytes.Equal(resultOf(s, p.Out, func() { s.Replay(graph) }), resultOf(s, p.Out, func() { p.Run(s) })) {
		t.Error("the graph's result differs from our kernel's")
	}
}

func TestSplitAlgorithmIsRefused(t *testing.T) {
	library, p := narrowProduct(t)
	s := library.stream
	workspace := must(s.Device.Alloc(cublas.WorkspaceBytes))
	defer func() { must(0, s.Device.Free(workspace)) }()
	must(0, library.blas.Close())
	library.blas = must(cublas.Open(s.Device, workspace))

	ours, refused := resultOf(s, p.Out, func() { p.Run(s) }), 0
	for i, algorithm := range must(library.blas.Suggest(cublas.ProblemOf(p.Out, p.X), cublas.MaySplit)) {
		theirs := resultOf(s, p.Out, func() { library.blas.Multiply(s, algorithm, p.Out, p.X, p.Weights.elements) })
		same := bytes.Equal(ours, theirs)
		if passed := library.compare(comparison{algorithm, p.X.Cols, ops.BF16}, p.X.Rows, p.Out.Cols); passed != same {
			t.Errorf("algorithm %d: passed is %t, but giving our bits is %t", i, passed, same)
		}
		if !same {
			refused++
		}
	}
	if refused == 0 {
		t.Error("cuBLAS suggested no algorithm that splits, so nothing was tested")
	}
}

func TestOurKernelRunsWhenNoAlgorithmMatches(t *testing.T) {
	library, p := narrowProduct(t)
	s := library.stream
	for _, algorithm := range must(library.blas.Suggest(cublas.ProblemOf(p.Out, p.X), cublas.Unsplit)) {
		library.matches[comparison{algorithm, p.X.Cols, ops.BF16}] = false
	}
	got := resultOf(s, p.Out, func() { library.Linear(p.Out, p.X, p.Weights) })
	if !bytes.Equal(got, resultOf(s, p.Out, func() { p.Run(s) })) || !library.warned {
		t.Errorf("the result is not our kernel's, or there was no warning (warned is %t)", library.warned)
	}
}
