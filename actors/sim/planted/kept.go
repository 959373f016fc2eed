package planted

// wrongBlock is the report of the tags that the simulator compares at adoption.
const wrongBlock = "wrong block kept"

// checkerAdoptsAnything lets a bug get past invariant 16, to show that the tags find it too.
var checkerAdoptsAnything = edit{"../../tracing/check/check.go", "	violation := c.check(record)\n", `
	violation := c.check(record)
	if PLANTED && violation != nil && violation.Invariant == int(keptIsTrusted) { return nil }
`}

// listsStoresEarly lists the destination of a store while the copy is under way.
var listsStoresEarly = []edit{
	{"blockgroup/transfer.go", "source.Index, c.owner, tracing.Storing))\n", `source.Index, c.owner, tracing.Storing))
		if PLANTED {
			made := g.shared.Out.Unchecked().Detail.(*tracing.Blocks).Blocks
			made[len(made)-1].Content = source.Content
		}
`},
	{"catalog/catalog.go", "		b := &detail.Blocks[i]\n", `
		b := &detail.Blocks[i]
		if PLANTED && detail.Tier == messages.Host {
			switch detail.Action {
			case tracing.Allocate: t.add(detail.Group, entry{Block: *b, Use: Use{Key: chain.KeyOf(b.Content), At: c.uses}})
			case tracing.Commit, tracing.Discard: t.remove(detail.Group, b)
			}
		}
`},
}

// listsEvicted lists an evicted block again, until its page is listed for another.
var listsEvicted = edit{"catalog/catalog.go", "		switch detail.Action {\n		case tracing.Allocate:\n", `
		if PLANTED && detail.Action == tracing.Evict { t.add(detail.Group, entry{Block: *b, Use: Use{Key: chain.KeyOf(b.Content), At: c.uses}}) }
		if PLANTED && (detail.Action == tracing.Publish || detail.Action == tracing.Release && b.Content == nil) {
			for g := range t.groups {
				for _, e := range t.groups[g].entries {
					if !e.gone && slices.ContainsFunc(e.Pages, func(p messages.Page) bool { return slices.Contains(b.Pages, p) }) { t.remove(messages.Group(g), &e.Block) }
				}
			}
		}
		switch detail.Action {
		case tracing.Allocate:
`}

// keptBugs are those in what one cache leaves to the next.
var keptBugs = []Bug{
	{"a block is adopted that was being written", breaks(16), listsStoresEarly},
	{"a block is adopted that was being written, by the checker too", wrongBlock, append([]edit{checkerAdoptsAnything}, listsStoresEarly...)},
	{"a block is adopted whose eviction had passed", breaks(16), []edit{listsEvicted}},
	{"a block is adopted whose eviction had passed, by the checker too", wrongBlock, []edit{listsEvicted, checkerAdoptsAnything}},
	{"a block is adopted from a refused record", breaks(16), []edit{
		{"../../tracing/recorder.go", "				r.list.Refused(violation)\n", `
			if blocks, ok := record.Detail.(*Blocks); PLANTED && ok && blocks.Action == Publish { r.list.Observe(record) }
			r.list.Refused(violation)
`},
	}},
	{"a new cache ignores the distrust", breaks(16), []edit{
		{"catalog/snapshot.go", "			lostTiers[messages.Device] = true\n		case", "lostTiers[messages.Device] = !PLANTED\ncase"},
	}},
	// The checker never hears of the damage in these three, so only the tags can find them.
	{"distrust is lost if the scheduler panics and its last step then faults", wrongBlock, []edit{
		{"supervisor/incident.go", "if msg.Damage != messages.DamageNone || ", "if msg.Damage != messages.DamageNone && (m.scheduler == up || !PLANTED) || "},
	}},
	{"distrust is lost if a keeper's death halts the scheduler first", wrongBlock, []edit{
		{"supervisor/incident.go", "m.keepers[msg.Child.ID].condemned {", "m.keepers[msg.Child.ID].condemned && !PLANTED {"},
	}},
	{"distrust is lost if a panic comes before the report of non-finite logits", wrongBlock, []edit{
		{"child/worker.go", "	w.distrustNonFinite(step, report)\n", "if !PLANTED { w.distrustNonFinite(step, report) }\n"},
	}},
	// These two keep nothing wrong, but too little.
	{"a device fault costs the host tier", "lost cache", []edit{
		{"catalog/snapshot.go", "		case tracing.DistrustDevice:\n", "case tracing.DistrustDevice:\nif PLANTED { lostTiers[messages.Host] = true }\n"},
	}},
	{"every panic of the scheduler empties the cache", "lost cache", []edit{
		{"supervisor/cache.go", "if m.engineFaults >= faultsBeforeEmptying", "if PLANTED || m.engineFaults >= faultsBeforeEmptying"},
	}},
}
