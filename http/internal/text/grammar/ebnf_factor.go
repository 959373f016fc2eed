package grammar

import "slices"

// piece is one part of an option in a grammar, with its repetitions.
type piece struct {
	// source is the piece as written. Pieces of one rule with one source are alike.
	source string
	add    fragment
	// text is set if the piece matches that text and nothing else.
	text string
}

// anyOf adds options, which share the pieces that they start with. The parser then
// follows one reading of a common start, and not one for each option.
func (p *ebnfParser) anyOf(options [][]piece, next node) node {
	p.spend(4 * len(options))
	var starts []node
	var texts []string
	var groups [][][]piece
	groupOf := map[string]int{}
	for _, option := range options {
		switch {
		case len(option) == 0:
			starts = append(starts, next)
		case len(option) == 1 && option[0].text != "":
			texts = append(texts, option[0].text)
		default:
			p.spend(len(option[0].source) / bytesPerStep)
			if _, ok := groupOf[option[0].source]; !ok {
				groupOf[option[0].source] = len(groups)
				groups = append(groups, nil)
			}
			at := groupOf[option[0].source]
			groups[at] = append(groups[at], option)
		}
	}
	for _, group := range groups {
		starts = append(starts, p.group(group, next))
	}
	slices.Sort(texts)
	return p.Either(append(starts, p.anyText(texts, next))...)
}

// group adds options that have at least their first piece in common. It takes the
// common pieces off them.
func (p *ebnfParser) group(options [][]piece, next node) node {
	common := options[0]
	for _, option := range options[1:] {
		length := 0
		for length < min(len(common), len(option)) && common[length].source == option[length].source {
			p.spend(1 + len(option[length].source)/bytesPerStep)
			length++
		}
		common = common[:length]
	}
	if len(options) > 1 {
		for i := range options {
			options[i] = options[i][len(common):]
		}
		next = p.anyOf(options, next)
	}
	for _, piece := range slices.Backward(common) {
		p.checkLimits(0)
		next = piece.add(next)
	}
	return next
}

// anyText adds sorted texts, which share the bytes that they start with. It takes
// those bytes off them.
func (g *builder) anyText(texts []string, next node) node {
	g.spend(len(texts))
	var starts []node
	for len(texts) > 0 {
		first := texts[0]
		if first == "" {
			starts = append(starts, next)
			texts = texts[1:]
			continue
		}
		count := 1
		for count < len(texts) && texts[count][0] == first[0] {
			count++
		}
		// In sorted order, what the first and the last share is shared by all.
		last := texts[count-1]
		common := 1
		for common < min(len(first), len(last)) && first[common] == last[common] {
			common++
		}
		for i := range count {
			texts[i] = texts[i][common:]
		}
		starts = append(starts, g.literal(first[:common], g.anyText(texts[:count], next)))
		texts = texts[count:]
	}
	return g.Either(slices.Compact(starts)...)
}
