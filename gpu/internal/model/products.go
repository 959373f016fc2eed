package model

import (
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// Products returns the shapes of the matrices that rank 0 multiplies every text
// token by, and of its part of the head. Experts are left out.
func Products(setup messages.Setup) (layers []ops.Matrix, head ops.Matrix, err error) {
	setup.LanguageOnly = true
	setup.DummyWeights = true
	setup.DrafterDir = ""
	var set weights.Set
	m, err := Build(setup, 0, &set, 0)
	if err != nil {
		return nil, head, err
	}
	for _, matrix := range set.Matrices() {
		if matrix.Use == ops.ForLinear || matrix.Use == ops.ForGated {
			layers = append(layers, matrix)
		}
	}
	return layers, m.Output.rows, nil
}
