package model

import (
	"fmt"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

// builder names a module of a checkpoint, and takes one rank's slices from it.
type builder struct {
	set         *weights.Set
	setup       *messages.Setup
	cache       *cache
	rank        int
	dir, prefix string
	// contents describes the tensors in dir.
	contents contents
	// quantized says that the config in dir names a quantized format.
	quantized bool
	// quantizable is as in [weights.Set.Matrix].
	quantizable bool
	// notices collects what a user should know of the checkpoint.
	notices *[]string
	// owner is as in weights.Piece: empty for the model itself.
	owner string
}

// in returns the builder of a child module.
func (b builder) in(module string) builder {
	b.prefix += module + "."
	return b
}

func (b builder) layer(index int) builder { return b.in(fmt.Sprint("layers.", index)) }

func (b builder) root() builder {
	b.prefix = ""
	return b
}

// text returns the builder of the text model, which is usually the given module.
func (b builder) text(usual string) builder {
	b.prefix = b.contents.textPrefix(usual + ".")
	return b
}

// has reports whether the checkpoint has a tensor of this module whose name begins with prefix.
func (b builder) has(prefix string) bool { return b.contents.has(b.prefix + prefix) }

// spare says that the tensors of child modules are left out on purpose.
func (b builder) spare(modules ...string) {
	for _, module := range modules {
		b.set.Spare(b.tensor(module + "."))
	}
}

func (b builder) notice(text string) { *b.notices = append(*b.notices, text) }

// exact returns a builder whose matrices are quantized only if the checkpoint has them so.
func (b builder) exact() builder {
	b.quantizable = false
	return b
}

// tensor names a parameter of this module.
func (b builder) tensor(name string, shape ...int) weights.Piece {
	piece := weights.Whole(b.dir, b.prefix+name, shape...)
	piece.Owner = b.owner
	return piece
}

// weight names the weight of a child module.
func (b builder) weight(module string, shape ...int) weights.Piece {
	return b.tensor(module+".weight", shape...)
}

func (b builder) gain(module string, size int) ops.Tensor {
	return b.set.Vector(b.weight(module, size), 1)
}

func (b builder) matrix(use ops.Use, pieces ...weights.Piece) ops.Matrix {
	return b.set.Matrix(use, b.quantizable, pieces...)
}

// share returns this rank's part of count units of the given size. With fewer
// units than ranks, neighbours hold the same one.
func (b builder) share(count, size int) weights.Span {
	ranks := b.setup.Ranks()
	return weights.Span{First: b.rank * count / ranks * size, Count: max(1, count/ranks) * size}
}

// divisible refuses a count that the ranks cannot share evenly.
func (b builder) divisible(count int, what string) error {
	if ranks := b.setup.Ranks(); count%ranks != 0 {
		// The lowest set bit is the largest power of two that divides count.
		return fmt.Errorf("--tensor-parallel-size %d does not divide the model's %d %s; use at most %d",
			ranks, count, what, count&-count)
	}
	return nil
}
