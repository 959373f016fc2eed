package tokenizer

import (
	"context"

	"troupe/http/internal/budget"
)

// yieldWork is the work between two offers of the core. A unit is a byte or a merge,
// which takes 0.1 to 1 µs.
const yieldWork = 1024

// pace lets other requests have the core now and then during one encoding.
type pace struct {
	ctx context.Context
	// work is what has been done since the last offer.
	work int
}

// stopped is the panic that ends an encoding whose context has ended. It never leaves
// the package.
type stopped struct{ cause error }

func (p *pace) spend(work int) {
	p.work += work
	if p.work >= yieldWork {
		p.yield()
	}
}

func (p *pace) yield() {
	p.work = 0
	if err := budget.Yield(p.ctx); err != nil {
		panic(stopped{err})
	}
}

// catchStop is deferred by the function that made a pace.
func catchStop(err *error) {
	switch cause := recover().(type) {
	case nil:
	case stopped:
		*err = cause.cause
	default:
		panic(cause)
	}
}

// unpaced is for work that nothing stops.
func unpaced() *pace { return &pace{ctx: context.Background()} }
