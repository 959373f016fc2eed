// Package selfcheck runs every op on two back ends with the same random inputs,
// at the shapes of Gemma 4 31B, and compares the results. It serves both the GPU
// tests and `troupe check`, and needs no GPU itself.
package selfcheck

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Case is one op on one set of inputs.
type Case struct {
	Name string
	run  func(b *bench)
}

// Cases returns all cases. A name begins with its op.
func Cases() []Case {
	return slices.Concat(rowCases(), productCases(), sameProductCases(), formatCases(), attentionCases(), visionCases(), samplingCases())
}

// Side is a back end and the format in which it computes.
type Side struct {
	Backend ops.Backend
	Compute messages.DType
}

// Pair is a back end under test and its reference. The goroutine that opens it
// must be locked to its thread, and make every call.
type Pair struct{ tested, reference *bench }

// Open starts both back ends on the device with the given id.
func Open(tested, reference Side, deviceID int) (*Pair, error) {
	first, err := openBench(tested, deviceID)
	if err != nil {
		return nil, err
	}
	second, err := openBench(reference, deviceID)
	if err != nil {
		return nil, errors.Join(err, first.close())
	}
	second.tested = first
	return &Pair{first, second}, nil
}

// Close releases both back ends.
func (p *Pair) Close() error { return errors.Join(p.tested.close(), p.reference.close()) }

// Run returns the largest relative error in any row of the case's outputs, and
// an error if that is more than rounding explains.
func (p *Pair) Run(c Case) (worst float64, err error) {
	got, err := p.tested.run(c)
	if err != nil {
		return 0, err
	}
	if len(got) == 0 {
		return 0, nil // The case compared the back end with itself.
	}
	want, err := p.reference.run(c)
	if err != nil {
		return 0, fmt.Errorf("the reference failed: %w", err)
	}
	for i := range want {
		distance, differs := want[i].compare(got[i].values)
		worst, err = max(worst, distance), errors.Join(err, differs)
	}
	return worst, err
}

// The bounds on ‖got − want‖ / ‖want‖ in a row. Rounding to bfloat16 moves a
// value by at most 2⁻⁸, and by about 0.0017 on average.
const (
	exactly        = 0
	inFloat32      = 1e-4
	roundedOnce    = 4e-3
	roundedInSteps = 1.2e-2
	// A float32 scale has more bits than a back end may keep, so a few weights that lie
	// almost midway between two bfloat16 values round the other way.
	someRoundedApart = 1e-3
	// Hopper's fp8 instructions keep only about 14 bits of a sum.
	summedInFP8 = 5e-3
	// Rounding to fp8 moves a value by about 0.027, and the reference does not do so between two products.
	roundedToFP8 = 6e-2
)

// output is a tensor that a case wants compared.
type output struct {
	name      string
	cols      int
	values    []float32
	tolerance float64
}

func (want output) compare(got []float32) (worst float64, err error) {
	for first := 0; first < len(got); first += want.cols {
		gotRow, wantRow := got[first:][:want.cols], want.values[first:][:want.cols]
		distance, col := rowDistance(gotRow, wantRow)
		worst = max(worst, distance)
		if distance > want.tolerance && err == nil {
			err = fmt.Errorf("row %d of %s is off by %.3g, over %g: column %d is %g, not %g",
				first/want.cols, want.name, distance, want.tolerance, col, gotRow[col], wantRow[col])
		}
	}
	return worst, err
}

// rowDistance also returns the column that differs most. NaN matches nothing.
func rowDistance(got, want []float32) (distance float64, worstCol int) {
	var off, size, most float64
	for col := range want {
		difference := math.Abs(float64(got[col]) - float64(want[col]))
		if got[col] == want[col] {
			difference = 0 // Infinities too.
		} else if math.IsNaN(difference) || math.IsInf(difference, 0) {
			return math.Inf(1), col
		}
		if difference > most {
			most, worstCol = difference, col
		}
		if off += difference * difference; !math.IsInf(float64(want[col]), 0) {
			size += float64(want[col]) * float64(want[col])
		}
	}
	if off == 0 {
		return 0, 0
	}
	return math.Sqrt(off / size), worstCol
}

// Report runs all cases and writes a line for each. It fails if any does.
func (p *Pair) Report(w io.Writer) error {
	cases, failures := Cases(), 0
	for _, c := range cases {
		worst, err := p.Run(c)
		line := fmt.Sprintf("pass  %-44s relative error %.1e", c.Name, worst)
		if err != nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			line, failures = fmt.Sprintf("FAIL  %-44s %s", c.Name, first), failures+1
		}
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d kernel checks failed on %s", failures, len(cases), p.tested.Name())
	}
	return nil
}
