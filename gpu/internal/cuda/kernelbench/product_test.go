//go:build cuda

package kernelbench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/experts"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/cuda/store"
	"troupe/gpu/internal/ops"
)

type matrixShape struct {
	name       string
	rows, cols int
	gated      bool
}

// layerShapes are the products of a window layer.
var layerShapes = []matrixShape{
	{"qkv", 16384, 5376, false}, {"o", 5376, 8192, false}, {"gated", 43008, 5376, true}, {"down", 5376, 21504, false},
}

// smallShapes are those of Llama 3.2 1B.
var smallShapes = []matrixShape{
	{"smallQKV", 3072, 2048, false}, {"smallO", 2048, 2048, false}, {"smallGated", 16384, 2048, true}, {"smallDown", 2048, 8192, false},
}

// format is a format of ops.Matrix.
type format struct {
	name     string
	elements ops.DType
	groups   ops.Groups
}

var formats = []format{
	{name: "BF16", elements: ops.BF16},
	{name: "FP8", elements: ops.FP8},
	{"blockFP8", ops.FP8, ops.Groups{Cols: 128, Scales: ops.F32}},
	{"int8", ops.U8, ops.Groups{Cols: 128, Scales: ops.BF16}},
	{"int4", ops.U4, ops.Groups{Cols: 32, Scales: ops.BF16}},
	{"asymmetricInt4", ops.U4, ops.Groups{Cols: 32, Scales: ops.F16, Zeros: true}},
	{"NVFP4", ops.FP4, ops.Groups{Cols: 16, Scales: ops.FP8}},
}

func (f format) matrix(rows, cols int) ops.Matrix {
	return ops.Matrix{Rows: rows, Cols: cols, DType: f.elements, Groups: f.groups}
}

// weights returns some copies of a random matrix.
func (r rig) weights(m ops.Matrix, copies int) (list []product.Weights) {
	loader, err := store.NewLoader(r.Device)
	r.must(err)
	bytes, err := product.Bytes(r.Device, m)
	r.must(err)
	first := r.alloc(copies * int(bytes))
	m.Addr = ops.Addr(first)
	bound := float32(math.Sqrt(3 / float64(m.Cols)))
	if m.Groups.Cols == 0 {
		r.must(loader.Randomize(m, 1, bound))
	} else {
		r.must(loader.LoadQuantized(m, ops.RandomQuantized(m, 1, bound)))
	}
	r.must(loader.FreeStaging())
	list = append(list, product.WeightsOf(r.Device, m))
	for len(list) < copies {
		m.Addr += ops.Addr(bytes)
		r.Copy(driver.Ptr(m.Addr), first, int(bytes))
		list = append(list, product.WeightsOf(r.Device, m))
	}
	r.must(r.Wait())
	return list
}

// operands are one product's. It has several copies of the weights, so that
// none is still in the cache when its turn comes again.
type operands struct {
	matrixShape
	out, x  ops.Tensor
	weights []product.Weights
}

func newOperands(r rig, shape matrixShape, tokens int, f format) operands {
	const beyondCacheBytes = 200 << 20
	m := f.matrix(shape.rows, shape.cols)
	return operands{
		matrixShape: shape, out: r.random(tokens, shape.rows, ops.BF16), x: r.random(tokens, shape.cols, ops.BF16),
		weights: r.weights(m, max(2, driver.Blocks(beyondCacheBytes, int(m.Bytes())))),
	}
}

// route is a way to do a product.
type route func(o operands, w product.Weights)

func ownRoute(r rig) route {
	rounded := product.Scratch{Start: r.alloc(product.RoundedBytes), Bytes: product.RoundedBytes}
	return func(o operands, w product.Weights) {
		p := product.Product{Out: o.out, X: o.x, Weights: w, Gated: o.gated, Activation: ops.GELU, Rounded: rounded}
		if o.gated {
			p.Out.Cols /= 2
		}
		p.Run(r.Stream)
	}
}

// libraryRoute leaves the activation out.
func libraryRoute(r rig) route {
	library, err := product.OpenLibrary(r.Stream, product.LibraryMemory{
		Probe: r.alloc(product.ProbeBytes), Dequantized: r.alloc(product.DequantizedBytes),
	})
	r.must(err)
	r.tb.Cleanup(func() { r.must(library.Close()) })
	return func(o operands, w product.Weights) { library.Linear(o.out, o.x, w) }
}

// measureProducts times the shapes one after another, and reports the rate at
// which their weights are read.
func measureProducts(b *testing.B, open func(rig) route, shapes []matrixShape, tokens int, f format) {
	r := newRig(b)
	multiply, bytes := open(r), 0
	var all []operands
	for _, shape := range shapes {
		all = append(all, newOperands(r, shape, tokens, f))
		bytes += int(f.matrix(shape.rows, shape.cols).Bytes())
	}
	r.measure(b, callsFor(tokens), float64(bytes), "TB/s", func(i int) {
		for _, o := range all {
			multiply(o, o.weights[i%len(o.weights)])
		}
	})
}

// callsFor makes a graph last some milliseconds.
func callsFor(tokens int) int { return max(2, min(16, 2048/tokens)) }

func BenchmarkLayerProducts(b *testing.B) {
	for _, f := range formats {
		for _, tokens := range []int{1, 5, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096} {
			name := fmt.Sprintf("%s/%d/", f.name, tokens)
			b.Run(name+"own", func(b *testing.B) { measureProducts(b, ownRoute, layerShapes, tokens, f) })
			if !product.TakesFP8(newRig(b).Device, f.matrix(0, 0)) {
				b.Run(name+"cuBLAS", func(b *testing.B) { measureProducts(b, libraryRoute, layerShapes, tokens, f) })
			}
		}
	}
}

func BenchmarkOneProduct(b *testing.B) {
	drafter := []matrixShape{{"drafterDown", 1024, 8192, false}, {"drafterHead", 262144, 1024, false}}
	for _, f := range formats {
		for _, shape := range slices.Concat(drafter, smallShapes, layerShapes) {
			for _, tokens := range []int{1, 16} {
				name := fmt.Sprintf("%s/%s/%d", f.name, shape.name, tokens)
				b.Run(name, func(b *testing.B) { measureProducts(b, ownRoute, []matrixShape{shape}, tokens, f) })
			}
		}
	}
}

// BenchmarkExperts times a layer of the 26B-A4B's experts, from the router's logits
// to the mixed rows. Routing is even, and differs from one call to the next.
func BenchmarkExperts(b *testing.B) {
	const count, chosen, width, hidden = 128, 8, 704, 2816
	for _, f := range formats {
		for _, tokens := range []int{1, 16, 64, 256, 4096} {
			b.Run(fmt.Sprintf("%s/%d", f.name, tokens), func(b *testing.B) {
				r := newRig(b)
				gateUp := r.weights(f.matrix(count*2*width, hidden), 1)[0]
				down := r.weights(f.matrix(count*hidden, width), 1)[0]
				e := ops.Experts{
					Out: r.random(tokens, hidden, ops.BF16), In: r.random(tokens, hidden, ops.BF16),
					Scales: r.random(1, count, ops.F32), Chosen: chosen, Activation: ops.GELU,
					Scratch: r.random(tokens*chosen, 3*width+2*hidden, ops.F32),
				}
				calls := callsFor(tokens)
				values := make([]float32, calls*tokens*count)
				for i := range values {
					values[i] = rand.Float32()
				}
				logits := ops.Dense(upload(r, values).Addr, calls*tokens, count, ops.F32)
				r.measure(b, calls, float64(2*tokens*chosen*3*width*hidden), "TFLOP/s", func(i int) {
					e.Logits = logits.RowRange(i*tokens, tokens)
					mixture, err := experts.New(r.Device, e, gateUp, down)
					r.must(err)
					mixture.Route(r.Stream)
					mixture.Run(r.Stream, false)
				})
			})
		}
	}
}
