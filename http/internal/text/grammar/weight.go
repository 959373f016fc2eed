package grammar

import "troupe/http/internal/jsonvalue"

// A schema can use one subschema any number of times, so its size does not bound the
// work of compiling it. Each use of a shape is counted instead, by these estimates.
const (
	// partSteps is the work of looking up every keyword in one subschema.
	partSteps = 16
	// shapeBytes is the memory of a shape, and entryBytes of an entry in its lists.
	shapeBytes = 192
	entryBytes = 40
)

// weight is the work of reading one subschema once, without those inside it.
type weight struct{ keywordSteps, constantSteps int }

func (s *schemaBuilder) weigh(part schema) weight {
	if known, ok := s.weights[part]; ok {
		return known
	}
	w := weight{keywordSteps: partSteps}
	for _, m := range part.Members() {
		switch m.Key {
		case "enum", "const":
			w.constantSteps += sizeOf(m.Value)
		case "title", "description", "default", "examples", "definitions", "$defs":
		default:
			w.keywordSteps += shallowSizeOf(m.Value)
		}
	}
	s.spend(len(part.Members()) + w.keywordSteps + w.constantSteps)
	s.meter.Use(2 * entryBytes)
	s.weights[part] = w
	return w
}

// sizeOf returns the steps that it takes to go through v.
func sizeOf(v jsonvalue.Value) int {
	size := 2 + len(v.Text())/8
	for _, item := range v.Items() {
		size += sizeOf(item)
	}
	for _, m := range v.Members() {
		size += 2 + len(m.Key)/8 + sizeOf(m.Value)
	}
	return size
}

// shallowSizeOf is sizeOf for v, and for its keys or the texts of its items.
func shallowSizeOf(v jsonvalue.Value) int {
	size := len(v.Text()) / 8
	for _, item := range v.Items() {
		size += 2 + len(item.Text())/bytesPerStep
	}
	for _, m := range v.Members() {
		size += 2 + len(m.Key)/bytesPerStep
	}
	return size
}

// with is [shape.with], counted.
func (s *schemaBuilder) with(sh shape, part schema) shape {
	w := s.weigh(part)
	if sh.enumerated && w.constantSteps > 0 {
		s.spend(2 * (sh.constantSteps + w.constantSteps))
	}
	s.spend(w.keywordSteps/2 + w.constantSteps/16)
	sh.keywordSteps += w.keywordSteps
	if !sh.enumerated {
		sh.constantSteps = w.constantSteps
	}
	return sh.with(part, s.derived[part])
}

// spendOn counts one reading of a shape.
func (s *schemaBuilder) spendOn(sh shape) { s.spend(sh.keywordSteps + sh.constantSteps) }

// bytes returns the memory that a shape may have to itself.
func (sh shape) bytes() int {
	bytes := shapeBytes + entryBytes*(2*len(sh.parts)+len(sh.exclusions)) + shapeBytes*len(sh.minus)
	if sh.narrowed {
		bytes += entryBytes * cap(sh.constants)
	}
	return bytes
}
