package jinja

import "slices"

func entries(_ *renderer, v value, _ arguments) value {
	if is[undefined](v) {
		return &list{kind: generatorKind}
	}
	return &list{generatorKind, as[*dict](v).pairs()}
}

func joinItems(r *renderer, v value, a arguments) value {
	attribute := a.get(1, "attribute", none{})
	return join(itemsOf(v), r.str(a.get(0, "d", text(""))), func(item value) string { return r.str(r.follow(item, attribute)) })
}

func reverse(r *renderer, v value, _ arguments) value {
	if !is[text](v) {
		v = &list{generatorKind, itemsOf(v)}
	}
	return r.slice(v, none{}, none{}, integer(-1))
}

func sum(r *renderer, v value, a arguments) value {
	total := a.get(1, "start", integer(0))
	for _, item := range itemsOf(v) {
		total = r.built(r.combine("+", total, r.follow(item, a.get(0, "attribute", none{}))))
	}
	return total
}

// itemsOrNothing is how map and select read their subject: none counts as empty.
func itemsOrNothing(v value) []value {
	if !v.truth() {
		return nil
	}
	return itemsOf(v)
}

func mapItems(r *renderer, v value, a arguments) value {
	return &list{generatorKind, mapped(itemsOrNothing(v), func(item value) value {
		r.enter()
		defer r.leave()
		if len(a.positional) > 0 {
			return r.filter(asString(a.at(0)), item, a.after(1))
		}
		return r.followOr(item, a.get(0, "attribute", none{}), a.get(1, "default", none{}))
	})}
}

func selecting(wanted, byAttribute bool) filter {
	return func(r *renderer, v value, a arguments) value {
		var attribute value = none{}
		if byAttribute {
			attribute, a = a.at(0), a.after(1)
		}
		return &list{generatorKind, slices.DeleteFunc(slices.Clone(itemsOrNothing(v)), func(item value) bool {
			item = r.follow(item, attribute)
			if len(a.positional) == 0 {
				return item.truth() != wanted
			}
			return r.test(asString(a.at(0)), item, a.after(1)) != wanted
		})}
	}
}

// keyed is an item with what it is compared by.
type keyed struct{ key, item value }

func (r *renderer) withKeys(items []value, attribute, caseSensitive value) []keyed {
	return mapped(items, func(item value) keyed {
		key := r.follow(item, attribute)
		if s, ok := key.(text); ok && !caseSensitive.truth() {
			r.walks(s)
			key = r.built(text(lower(string(s))))
		}
		r.compares(key)
		return keyed{key, item}
	})
}

func (r *renderer) orderKeys(a, b keyed) int { return r.order(a.key, b.key) }

func (r *renderer) sorted(items []keyed, reverse value) value {
	direction := 1
	if reverse.truth() {
		direction = -1
	}
	slices.SortStableFunc(items, func(a, b keyed) int { return direction * r.orderKeys(a, b) })
	return &list{items: mapped(items, func(k keyed) value { return k.item })}
}

func sortItems(r *renderer, v value, a arguments) value {
	items := r.withKeys(itemsOf(v), a.get(2, "attribute", none{}), a.get(1, "case_sensitive", none{}))
	return r.sorted(items, a.get(0, "reverse", none{}))
}

func sortEntries(r *renderer, v value, a arguments) value {
	side := integer(0)
	if a.get(1, "by", none{}) == text("value") {
		side = 1
	}
	return r.sorted(r.withKeys(as[*dict](v).pairs(), side, a.get(0, "case_sensitive", none{})), a.get(2, "reverse", none{}))
}

func extreme(pick func([]keyed, func(a, b keyed) int) keyed) filter {
	return func(r *renderer, v value, a arguments) value {
		items := r.withKeys(itemsOf(v), a.get(1, "attribute", none{}), a.get(0, "case_sensitive", none{}))
		if len(items) == 0 {
			return undefined{"the extreme of an empty sequence"}
		}
		return pick(items, r.orderKeys).item
	}
}

func unique(r *renderer, v value, a arguments) value {
	var first dict
	for _, k := range r.withKeys(itemsOf(v), a.get(1, "attribute", none{}), a.get(0, "case_sensitive", none{})) {
		first.set(k.key, first.get(k.key, k.item))
	}
	return &list{generatorKind, first.values}
}
