package regular

// Intersect returns the strings in both languages.
func (b *Builder) Intersect(first, second *Language) (*Language, error) {
	if first == Any {
		return second, nil
	}
	return b.product(first, second, true)
}

// Subtract returns the strings of first that are not in second.
func (b *Builder) Subtract(first, second *Language) (*Language, error) {
	return b.product(first, second, false)
}

// product returns the strings of first whose membership of second equals inSecond.
func (b *Builder) product(first, second *Language, inSecond bool) (*Language, error) {
	return explore(b, [2]int{}, func(at [2]int, add func(Range, [2]int)) bool {
		var other State
		if at[1] != outside {
			other = second.States[at[1]]
		}
		rest := other.Edges
		b.meter.Spend((len(rest) + len(first.States[at[0]].Edges)) / 8)
		for _, e := range first.States[at[0]].Edges {
			for lo := e.Lo; lo <= e.Hi; {
				for len(rest) > 0 && rest[0].Hi < lo {
					rest = rest[1:]
				}
				hi, to := e.Hi, outside
				if len(rest) > 0 && rest[0].Lo <= lo {
					hi, to = min(hi, rest[0].Hi), rest[0].To
				} else if len(rest) > 0 {
					hi = min(hi, rest[0].Lo-1)
				}
				if to != outside || !inSecond {
					add(Range{lo, hi}, [2]int{e.To, to})
				}
				lo = hi + 1
			}
		}
		return first.States[at[0]].Accepts && other.Accepts == inSecond
	})
}

// OfLength returns the strings of l with least to most characters. A negative
// most is no limit.
func (b *Builder) OfLength(l *Language, least, most int) (*Language, error) {
	type key struct{ state, length int }
	return explore(b, key{}, func(at key, add func(Range, key)) bool {
		for _, e := range l.States[at.state].Edges {
			if at.length != most {
				add(e.Range, key{e.To, min(at.length+1, max(least, most))})
			}
		}
		return l.States[at.state].Accepts && at.length >= least
	})
}
