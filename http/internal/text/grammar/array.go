package grammar

import (
	"slices"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/grammar/pushdown"
)

// tupleOf returns a part's leading item schemas, and that of the rest or null.
// Before draft 2020-12, a tuple was items with additionalItems.
func tupleOf(part schema) (leading []schema, rest schema) {
	if items := part.Get("items"); items.Kind() == jsonvalue.Array {
		return items.Items(), part.Get("additionalItems")
	}
	return typed(part, "prefixItems", jsonvalue.Array).Items(), part.Get("items")
}

// item returns the subschemas of the item at an index.
func (sh shape) item(index int) (schemas []schema) {
	for _, part := range sh.parts {
		if leading, rest := tupleOf(part); index < len(leading) {
			schemas = append(schemas, leading[index])
		} else if !rest.IsNull() {
			schemas = append(schemas, rest)
		}
	}
	return schemas
}

func (sh shape) leadingItems() (count int) {
	for _, part := range sh.parts {
		leading, _ := tupleOf(part)
		count = max(count, len(leading))
	}
	return count
}

func (s *schemaBuilder) comma(next node) node { return s.Text(",", s.notation.gap(next)) }

// bracketed puts brackets around content, which is never empty.
func (s *schemaBuilder) bracketed(brackets string, mayBeEmpty bool, content fragment, next node) node {
	closer := s.Text(brackets[1:], next)
	inside := s.notation.gap(content(s.notation.gap(closer)))
	if mayBeEmpty {
		inside = s.Either(inside, closer)
	}
	return s.Text(brackets[:1], inside)
}

func (s *schemaBuilder) array(sh shape, next node) node {
	count := sh.extent("Items")
	if count.isEmpty() {
		return never
	}
	items := s.items
	if count.fits(2) && slices.ContainsFunc(sh.values("uniqueItems", jsonvalue.Bool), jsonvalue.Value.Bool) {
		items = s.uniqueItems
	}
	return s.Call(s.Define(func(end node) node {
		return s.bracketed("[]", count.allows(0), func(next node) node { return items(sh, count, next) }, end)
	}), next)
}

func (s *schemaBuilder) items(sh shape, count extent, next node) node {
	item := func(index int, next node) node { return s.value(sh.item(index), next) }
	return s.list(max(sh.leadingItems(), 1), item, count, next)
}

// list spells out the leading items, at least one, and counts the rest.
func (s *schemaBuilder) list(leading int, item func(index int, next node) node, count extent, next node) node {
	more := never
	if count.fits(leading + 1) {
		rest := extent{max(count.least-leading, 0), max(count.most-leading, pushdown.Unlimited)}
		counter, loop := s.NewCounter(rest.least, rest.most), s.Fork()
		more = s.Count(counter, 0, s.comma(item(leading, loop)))
		s.Link(loop, more, s.Enough(counter, next))
	}
	start := never
	for i := leading - 1; i >= 0; i-- {
		if count.allows(i + 1) {
			more = s.Either(more, next)
		}
		start = item(i, more)
		more = s.comma(start)
	}
	return start
}
