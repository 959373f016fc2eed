package jinja

import (
	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// The limits count work and bytes, so a busy machine refuses no more than an idle one.
const (
	maxSourceBytes = 1 << 20
	// maxNesting bounds blocks and brackets in the source.
	maxNesting = 200
	// maxDepth bounds recursion, counted in expressions and blocks. It lets a
	// macro walk JSON of jsonvalue.MaxDepth.
	maxDepth = 10_000
	// A render may take baseSteps expressions and blocks, and stepsPerValue more
	// for each value in its variables.
	baseSteps     = 1_000_000
	stepsPerValue = 1000
	// maxWork bounds those steps together with the text and the items that they go
	// through. A unit is about 25 ns.
	maxWork = 200_000_000
	// maxValueBytes bounds the output, and each string or list on the way.
	maxValueBytes = 32 << 20
	// maxBuiltBytes bounds the sum of all that a render builds.
	maxBuiltBytes = 2 << 30
)

const (
	// yieldWork is the work between two offers of the core to other requests.
	yieldWork = 16 << 10
	// comparedBytes is how much text is copied, compared or hashed in a unit of work.
	comparedBytes = 128
	// itemBytes is what one element of a list costs.
	itemBytes = 32
	// holdStepBytes is the least by which a render's hold grows.
	holdStepBytes = 1 << 20
	// copiesOfOutput is how many times over the output, or a text being written, may
	// be in memory: its buffer grows by copying, and ends as a string.
	copiesOfOutput = 3
)

// usage is what a render has used so far.
type usage struct {
	// steps counts expressions and blocks, up to maxSteps.
	steps, maxSteps int
	// depth is the present level of recursion.
	depth int
	// work counts towards maxWork. yieldedAt is what it was at the last offer of the core.
	work, yieldedAt int
	// builtBytes is the sum of all values built.
	builtBytes int
	// coveredBytes is the memory that is counted already: by the caller's turn, in
	// proportion to the variables, and beyond that by hold.
	coveredBytes int
	hold         *budget.Hold
}

func newUsage(hold *budget.Hold, variables jsonvalue.Value) usage {
	values, bytes := measure(variables)
	return usage{maxSteps: baseSteps + stepsPerValue*values, coveredBytes: holdStepBytes + 8*bytes, hold: hold}
}

// measure counts the values in v, and the bytes of its texts and keys.
func measure(v jsonvalue.Value) (values, bytes int) {
	values = 1
	bytes = len(v.Text())
	add := func(child jsonvalue.Value) {
		childValues, childBytes := measure(child)
		values += childValues
		bytes += childBytes
	}
	for _, item := range v.Items() {
		add(item)
	}
	for _, m := range v.Members() {
		bytes += len(m.Key)
		add(m.Value)
	}
	return values, bytes
}

// enter guards each level of recursion.
func (r *renderer) enter() {
	r.spend(1)
	r.steps++
	if r.steps > r.maxSteps {
		fail("the template passed %w of %d steps for a conversation of this size", ErrLimit, r.maxSteps)
	}
	r.depth++
	if r.depth > maxDepth {
		fail("the template recursed more than %d levels deep", maxDepth)
	}
}

func (r *renderer) leave() { r.depth-- }

// spend counts work that is about to be done. It is where a render lets other requests
// have the core, and notices that its client has left.
func (r *renderer) spend(work int) {
	r.work += work
	if r.work-r.yieldedAt >= yieldWork {
		r.yield()
	}
}

func (r *renderer) yield() {
	if r.work > maxWork {
		fail("the template passed %w of %d units of work; shorten the conversation", ErrLimit, maxWork)
	}
	r.yieldedAt = r.work
	if err := budget.Yield(r.ctx); err != nil {
		fail("%w", err)
	}
}

// walks counts going through v a character or an item at a time.
func (r *renderer) walks(v value) {
	switch v := v.(type) {
	case text:
		r.spend(len(v) / 4)
	case hugeInteger:
		r.spend(len(v) / 4)
	case *dict:
		r.spend(4 * len(v.keys))
	case sequence:
		r.spend(2 * v.size())
	}
}

// searches counts going through s with a regular expression or a table of cases.
func (r *renderer) searches(s string) { r.spend(2 * len(s)) }

// indexes counts finding a place in v. Only text has to be walked for that.
func (r *renderer) indexes(v value) {
	if s, ok := v.(text); ok {
		r.spend(len(s) / 8)
	}
}

// compares counts comparing or hashing v, without what is inside it.
func (r *renderer) compares(v value) {
	switch v := v.(type) {
	case text:
		r.spend(len(v) / comparedBytes)
	case hugeInteger:
		r.spend(len(v) / comparedBytes)
	}
}

// walksArguments counts what a filter or a method may do with its arguments.
func (r *renderer) walksArguments(a arguments) {
	for _, v := range a.positional {
		r.walks(v)
	}
	for _, v := range a.named.values {
		r.walks(v)
	}
}

// built charges a new value to the render.
func (r *renderer) built(v value) value {
	size := 0
	switch v := v.(type) {
	case text:
		size = len(v)
	case *list:
		size = len(v.items) * itemBytes
	case *dict:
		size = len(v.keys) * 2 * itemBytes
	case *namespace:
		size = len(v.fields.keys) * 2 * itemBytes
	}
	checkSize(size)
	r.spend(size / comparedBytes)
	r.builtBytes += size
	if r.builtBytes > maxBuiltBytes {
		fail("the template built more than %d MiB of values; shorten the conversation", maxBuiltBytes>>20)
	}
	r.uses(size)
	return v
}

// uses checks the size of a value or of the output, and counts the memory for it
// against the request. A model's template keeps little at a time. One that came with
// the request may keep all that it has built.
func (r *renderer) uses(bytes int) {
	checkSize(bytes)
	neededBytes := copiesOfOutput * bytes
	if r.untrusted {
		neededBytes += r.builtBytes
	}
	if neededBytes <= r.coveredBytes {
		return
	}
	moreBytes := max(neededBytes-r.coveredBytes, holdStepBytes)
	if err := r.hold.AdmitMore(moreBytes); err != nil {
		fail("%w", err)
	}
	r.coveredBytes += moreBytes
}

// checkSize runs before anything is built that can be far larger than its inputs.
func checkSize(bytes int) {
	if bytes > maxValueBytes {
		fail("the template's output would pass %w of %d MiB; shorten the conversation", ErrLimit, maxValueBytes>>20)
	}
}

// checkProduct is checkSize for count pieces of one size, without overflow.
func checkProduct(count, bytes int) {
	checkSize(min(max(count, 0), maxValueBytes+1) * bytes)
}
