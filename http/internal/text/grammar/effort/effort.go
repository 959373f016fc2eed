// Package effort runs a grammar's work on the front's budget, when the size of
// that work is not known beforehand.
//
// Work reports its steps and bytes to a [Meter]. It starts with little memory. If
// it needs more, it is stopped and started again with a larger reservation, so
// it never waits for memory while it has some. Work must therefore be repeatable,
// and must hold no lock while it reports. How often it ran never shows in its result.
package effort

import (
	"context"
	"errors"
	"math"

	"troupe/http/internal/budget"
)

const (
	// A step is about 50 ns of work, so yieldSteps is about 0.2 ms.
	yieldSteps = 4096
	// freeBytes is what work may use with no reservation.
	freeBytes = 256 << 10
)

// ErrOutgrown stops an attempt that needs more than it was given.
var ErrOutgrown = errors.New("the work outgrew its attempt")

// Meter counts one attempt at some work. Its methods stop the work by a panic,
// which [Try] and [Run] recover.
type Meter struct {
	// ctx has the attempt's turn, or is nil if it has none.
	ctx context.Context
	// steps counts the work so far.
	steps int
	// yieldedAt is what steps was when the core was last offered to others.
	yieldedAt int
	// spareBytes is how much more memory the attempt may use.
	spareBytes int
}

// stop is the panic that ends an attempt.
type stop struct{ cause error }

// Unlimited returns a meter that never stops its work.
func Unlimited() *Meter { return &Meter{ctx: context.Background(), spareBytes: math.MaxInt} }

// Spend reports steps of work. Now and then it lets other requests have the core,
// and notices that the client has left.
func (m *Meter) Spend(steps int) {
	m.steps += steps
	if m.steps-m.yieldedAt >= yieldSteps {
		m.yield()
	}
}

func (m *Meter) yield() {
	if m.ctx == nil {
		panic(stop{ErrOutgrown})
	}
	m.yieldedAt = m.steps
	if err := budget.Yield(m.ctx); err != nil {
		panic(stop{err})
	}
}

// Steps returns the work so far.
func (m *Meter) Steps() int { return m.steps }

// Use reports memory that the work is about to take.
func (m *Meter) Use(bytes int) {
	m.spareBytes -= bytes
	if m.spareBytes < 0 {
		panic(stop{ErrOutgrown})
	}
}

// Free reports memory that the work no longer needs.
func (m *Meter) Free(bytes int) { m.spareBytes += bytes }

// Try runs work with no turn, and reports whether it finished. It is for work that
// is usually shorter than the wait for a core, and stops any other.
func Try(work func(*Meter)) bool { return attempt(&Meter{spareBytes: freeBytes}, work) == nil }

// Allowance is the memory for one attempt.
type Allowance struct {
	// ReservedBytes is taken from the budget.
	ReservedBytes int
	// LimitBytes is how much the work may report before it is stopped.
	LimitBytes int
}

// Reserving returns an allowance that is limited to what it reserves.
func Reserving(bytes int) Allowance { return Allowance{bytes, max(bytes, freeBytes)} }

// Run runs work in a turn, with each of the rising allowances until one is enough.
// The error is [ErrOutgrown] if none is, or else ctx's or the budget's.
func Run(ctx context.Context, allowances []Allowance, work func(*Meter)) (err error) {
	for _, allowance := range allowances {
		err = budget.Work(ctx, allowance.ReservedBytes, func(ctx context.Context) error {
			return attempt(&Meter{ctx: ctx, spareBytes: allowance.LimitBytes}, work)
		})
		if !errors.Is(err, ErrOutgrown) {
			break
		}
	}
	return err
}

func attempt(m *Meter, work func(*Meter)) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case stop:
			err = cause.cause
		default:
			panic(cause)
		}
	}()
	work(m)
	return nil
}
