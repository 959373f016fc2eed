package budget

import (
	"context"
	"errors"
)

// Blame returns mistake, which says what is wrong with the request, unless its cause
// is the budget or a client that has left. So load is never reported as a mistake.
func Blame(cause, mistake error) error {
	if errors.Is(cause, context.Canceled) || errors.Is(cause, ErrBusy) || errors.Is(cause, ErrTooLarge) {
		return cause
	}
	return mistake
}
