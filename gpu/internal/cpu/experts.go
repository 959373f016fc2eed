package cpu

import (
	"cmp"
	"slices"

	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
)

// route sends one row to one expert.
type route struct {
	row, expert int
	share       float32
}

// Route leaves all the work to Experts.
func (d *device) Route(ops.Experts) {}

// Experts gathers each expert's rows, so that its weights are read once.
func (d *device) Experts(e ops.Experts) {
	hidden, width := e.In.Cols, e.Down.Cols
	in, out := e.Scratch.ColRange(0, hidden), e.Scratch.ColRange(hidden, hidden)
	gated, both := e.Scratch.ColRange(2*hidden, width), e.Scratch.ColRange(2*hidden+width, 2*width)

	routes := make([]route, e.In.Rows*e.Chosen)
	d.eachRow(e.In, func(s *scratch, r int) { s.chooseExperts(routes[r*e.Chosen:][:e.Chosen], e, r) })
	slices.SortStableFunc(routes, func(a, b route) int { return cmp.Compare(a.expert, b.expert) })
	d.eachRow(in.RowRange(0, len(routes)), func(_ *scratch, i int) { copy(row(in, i), row(e.In, routes[i].row)) })

	for first, end := 0, 0; first < len(routes); first = end {
		expert := routes[first].expert
		for end < len(routes) && routes[end].expert == expert {
			end++
		}
		its := func(t ops.Tensor) ops.Tensor { return t.RowRange(first, end-first) }
		d.gatedLinear(its(gated), its(in), packed(e.GateUp), expert*2*width, e.Activation, its(both))
		d.linear(its(out), its(gated), packed(e.Down), expert*hidden)
	}

	// Each row adds its experts in their order, whatever else is in the batch.
	d.eachRow(e.Out, func(_ *scratch, r int) { clear(row(e.Out, r)) })
	for i, to := range routes {
		vector.AddScaled(row(e.Out, to.row), row(out, i), to.share)
	}
}

// chooseExperts fills routes with the experts that row r scores highest.
func (s *scratch) chooseExperts(routes []route, e ops.Experts, r int) {
	buffer := resize(&s.floats, e.Logits.Cols+len(routes))
	left, shares := buffer[:e.Logits.Cols], buffer[e.Logits.Cols:]
	copy(left, row(e.Logits, r))
	for i := range routes {
		expert := argmax(left)
		routes[i], shares[i] = route{row: r, expert: expert}, left[expert]
		left[expert] = minusInfinity
	}
	total := vector.ExpSum(shares, shares, shares[0])
	for i := range routes {
		routes[i].share = shares[i] / total * row(e.Scales, 0)[routes[i].expert]
	}
}
