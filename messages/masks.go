package messages

// Masks is the next frame after a step that awaits masks, and every rank gets the
// same. The workers run that step's forward pass meanwhile.
//
// A row with [Row.MasksFollow] that is left out of it is late. Such a row has an empty
// result, and nothing can be chained to it.
type Masks struct {
	// Step is the step's ID.
	Step uint64
	// Epoch is the step's.
	Epoch uint64
	// Generation is the step's.
	Generation uint64
	// Rows has the rows whose masks came in time, in the step's order.
	Rows []RowMasks
	// Distinct has each mask once, since requests with one grammar share many.
	Distinct []Mask
}

// RowMasks is the masks of one chained row.
type RowMasks struct {
	// Row is the row's index in its step.
	Row int
	// Position is where the row must begin for these masks to be the right ones.
	Position int
	// Masks has an index in [Masks.Distinct] for the first pick, and one for the pick
	// after each draft that may be accepted. Any further drafts are rejected.
	Masks []int
}

// NoMasks returns the frame that declares all of a step's masks late.
func NoMasks(step *Step) *Masks {
	return &Masks{Step: step.ID, Epoch: step.Epoch, Generation: step.Generation}
}
