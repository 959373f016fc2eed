//go:build cuda

package product

// #include "operands.h"
import "C"

import (
	"bytes"
	"log/slog"

	"troupe/gpu/internal/cuda/cublas"
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

const (
	// ProbeBytes is the memory in which a Library compares cuBLAS with our kernel.
	ProbeBytes = 32 << 20
	// probeRows is the most tokens, and the most outputs, in such a comparison.
	probeRows = 256
	// scaledCols is how many outputs a thread of scale_outputs takes.
	scaledCols = 8
	// DequantizedBytes holds quantized weights as bfloat16. The 31B's largest
	// matrix goes in two turns.
	DequantizedBytes = 224 << 20
)

// PrefersLibrary reports whether cuBLAS is faster than our kernel for so many tokens,
// counting the time to dequantize the weights. The limits come from
// BenchmarkLayerProducts, with both code paths on an H100 and an H200.
func PrefersLibrary(d *driver.Device, w ops.Matrix, tokens int) bool {
	switch {
	case !w.Quantized() && d.Hopper && isWide(d, w.Rows):
		return tokens > 80
	case !w.Quantized() && d.Hopper:
		return tokens > 64
	case !w.Quantized():
		return tokens > 16
	case d.Hopper:
		return false
	}
	return tokens > 192
}

// Library runs products on cuBLAS, with the bits that our kernel would give.
//
// NVIDIA does not promise an order of summation. So before an algorithm is first used
// for a number of inputs, it must match our kernel on operands that are made to show
// the order. A product for which none does runs on our kernel.
type Library struct {
	blas *cublas.Handle
	// stream runs the products.
	stream *driver.Stream
	// probeStream runs the comparisons, so that they neither wait for a step nor
	// join a graph that is being captured.
	probeStream *driver.Stream
	memory      LibraryMemory
	// chosen has each problem that was seen, with nil if no algorithm matched.
	chosen map[cublas.Problem]*cublas.Algorithm
	// matches has the result of each comparison.
	matches map[comparison]bool
	// warned says that the log has been told of a problem with no algorithm.
	warned bool
}

// LibraryMemory is the scratch of a Library.
type LibraryMemory struct {
	// Probe is ProbeBytes long.
	Probe driver.Ptr
	// Dequantized is DequantizedBytes long, or zero if only BF16 weights come here.
	Dequantized driver.Ptr
}

// comparison is what the order of an algorithm's sums can depend on.
type comparison struct {
	algorithm cublas.Algorithm
	inputs    int
	out       ops.DType
}

// OpenLibrary loads cuBLAS, which is slow. It queues nothing, so it may run while
// another goroutine uses the stream.
func OpenLibrary(stream *driver.Stream, memory LibraryMemory) (*Library, error) {
	probeStream, err := stream.Device.NewStream()
	if err != nil {
		return nil, err
	}
	// Without a workspace, blocks have nowhere to exchange partial sums. So an
	// algorithm cannot split the inputs at some sizes and not at others.
	blas, err := cublas.Open(stream.Device, 0)
	if err != nil {
		return nil, err
	}
	return &Library{
		blas: blas, stream: stream, probeStream: probeStream, memory: memory,
		chosen: map[cublas.Problem]*cublas.Algorithm{}, matches: map[comparison]bool{},
	}, nil
}

// Close frees cuBLAS's handle.
func (l *Library) Close() error { return l.blas.Close() }

// Linear queues dst = x·wᵀ, with operands as in Product.
func (l *Library) Linear(dst, x ops.Tensor, w Weights) {
	turnRows := w.Rows
	if w.quantized() {
		const tileRows = 256
		turnRows = DequantizedBytes / (w.Cols * ops.BF16.Bytes()) / tileRows * tileRows
	}
	for first := 0; first < w.Rows; first += turnRows {
		rows := min(turnRows, w.Rows-first)
		l.run(Product{Out: dst.ColRange(first, rows), X: x, Weights: w.rowRange(first, rows)})
	}
}

func (l *Library) run(p Product) {
	l.stream.Fail(p.check())
	var algorithm *cublas.Algorithm
	if p.fitsLibrary() {
		algorithm = l.algorithmFor(p.Out, p.X)
	}
	if algorithm == nil {
		p.Run(l.stream)
		return
	}
	l.blas.Multiply(l.stream, *algorithm, p.Out, p.X, l.asBF16(p.Weights))
	if p.Weights.rowScales != 0 {
		const threads = 128
		grid := driver.Grid{X: p.Out.Rows, Y: driver.Blocks(p.Out.Cols, threads*scaledCols)}
		driver.Launch(l.stream, driver.Kernel{Module: "operands", Name: "scale_outputs", Grid: grid, Threads: threads}, &C.ScaleArguments{
			out: C.uint64_t(p.Out.Addr), row_scales: C.uint64_t(p.Weights.rowScales), out_stride: C.int32_t(p.Out.Stride), outputs: C.int32_t(p.Out.Cols),
		})
	}
}

// fitsLibrary reports whether cuBLAS and scale_outputs can write the product's result.
func (p Product) fitsLibrary() bool {
	if p.Weights.rowScales != 0 && (p.Out.DType != ops.BF16 || p.Out.Cols%scaledCols != 0) {
		return false
	}
	// cuBLAS's fast kernels need aligned rows, which the logits of an odd vocabulary are not.
	return p.Out.Addr%chunkBytes == 0 && p.Out.Stride*p.Out.DType.Bytes()%chunkBytes == 0
}

// asBF16 returns the values that our kernel would decode from w.
func (l *Library) asBF16(w Weights) driver.Ptr {
	if !w.quantized() {
		return w.elements
	}
	w.dequantize(l.stream, l.memory.Dequantized)
	return l.memory.Dequantized
}

// algorithmFor returns the first of cuBLAS's suggestions that matches our kernel, or nil.
func (l *Library) algorithmFor(dst, x ops.Tensor) *cublas.Algorithm {
	problem := cublas.ProblemOf(dst, x)
	if algorithm, seen := l.chosen[problem]; seen {
		return algorithm
	}
	suggestions, err := l.blas.Suggest(problem, cublas.Unsplit)
	l.stream.Fail(err)
	for _, algorithm := range suggestions {
		key := comparison{algorithm, x.Cols, dst.DType}
		if _, compared := l.matches[key]; !compared {
			l.matches[key] = l.compare(key, x.Rows, dst.Cols)
		}
		if l.matches[key] {
			l.chosen[problem] = &algorithm
			return &algorithm
		}
	}
	l.chosen[problem] = nil
	if !l.warned && l.stream.Err() == nil {
		l.warned = true
		slog.Warn("cuBLAS has no algorithm that gives the same bits as troupe's own product, which takes its place and is slower for long prompts",
			"tokens", x.Rows, "outputs", dst.Cols, "inputs", x.Cols)
	}
	return nil
}

// compare reports whether an algorithm gives our kernel's bits. It takes all the
// inputs, but only as many of the tokens and outputs as fit in the probe's memory.
func (l *Library) compare(c comparison, tokens, outputs int) bool {
	const resultBytes = probeRows * probeRows * 4
	mostRows := min(probeRows, (ProbeBytes/2-resultBytes-ops.Alignment)/(c.inputs*ops.BF16.Bytes())/8*8)
	tokens = min(tokens, mostRows)
	outputs = min(roundUp(outputs, 8), mostRows)

	arena := ops.NewArena(ops.Addr(l.memory.Probe), ProbeBytes)
	x := arena.New(tokens, c.inputs, ops.BF16)
	w := arena.New(outputs, c.inputs, ops.BF16)
	ours := arena.New(tokens, outputs, c.out)
	theirs := arena.New(tokens, outputs, c.out)
	if !l.blas.Solves(c.algorithm, cublas.ProblemOf(theirs, x)) {
		return false
	}
	s := l.probeStream
	fillProbe(s, x, false)
	fillProbe(s, w, true)
	s.Fill(driver.Ptr(theirs.Addr), 0xff, theirs.Bytes())
	// Our kernel starts to read its weights before the kernels ahead have ended.
	l.stream.Fail(s.Wait())
	Product{Out: ours, X: x, Weights: WeightsOf(s.Device, ops.Matrix{Addr: w.Addr, Rows: outputs, Cols: c.inputs, DType: ops.BF16})}.Run(s)
	l.blas.Multiply(s, c.algorithm, theirs, x, driver.Ptr(w.Addr))
	want := make([]byte, ours.Bytes())
	got := make([]byte, theirs.Bytes())
	s.Download(want, driver.Ptr(ours.Addr))
	s.Download(got, driver.Ptr(theirs.Addr))
	l.stream.Fail(s.Wait())
	return bytes.Equal(got, want)
}

func fillProbe(s *driver.Stream, t ops.Tensor, isWeights bool) {
	driver.Launch(s, driver.Kernel{Module: "operands", Name: "fill_probe", Grid: driver.Grid{X: t.Rows}, Threads: 256},
		&C.ProbeArguments{out: C.uint64_t(t.Addr), cols: C.int32_t(t.Cols), is_weights: flag(isWeights)})
}
