package grammar

import (
	"slices"
	"strings"

	"troupe/http/internal/jsonvalue"
)

// maxTriggerBytes bounds all of a spec's triggers together.
const maxTriggerBytes = 1024

// StructuralTag asks for free text in which each trigger starts a structure:
// its begin, JSON under its schema, and its end. spec has the lists
// "structures" and "triggers", or a "format" of type "triggered_tags".
func StructuralTag(spec jsonvalue.Value) Spec {
	return Spec{"structural_tag", spec.String(), func(g *builder, end node) node {
		if format := spec.Get("format"); !format.IsNull() {
			return g.triggeredTags(format, end)
		}
		tags := tagSet{triggers: triggersOf(spec)}
		for _, s := range typed(spec, "structures", jsonvalue.Array).Items() {
			g.spend(len(tags.triggers))
			tags.add(s, s.Get("schema"))
		}
		start, _ := g.freeText(tags, end)
		return start
	}}
}

type tag struct {
	begin, end string
	schema     schema
}

type tagSet struct {
	tags     []tag
	triggers []string
	// onlyOne ends the output after the first tag.
	onlyOne bool
}

func (t *tagSet) add(spec jsonvalue.Value, content schema) {
	begin := typed(spec, "begin", jsonvalue.String).Text()
	if !slices.ContainsFunc(t.triggers, func(trigger string) bool { return strings.HasPrefix(begin, trigger) }) {
		refuse("no trigger is a prefix of the begin %.100q", begin)
	}
	if content.IsNull() {
		content = jsonvalue.NewBool(true)
	}
	t.tags = append(t.tags, tag{begin, typed(spec, "end", jsonvalue.String).Text(), content})
}

func triggersOf(spec jsonvalue.Value) (triggers []string) {
	for _, trigger := range typed(spec, "triggers", jsonvalue.Array).Items() {
		triggers = append(triggers, trigger.Text())
	}
	if len(triggers) == 0 || slices.Contains(triggers, "") || len(strings.Join(triggers, "")) > maxTriggerBytes {
		refuse(`"triggers" must list texts that are not empty, of at most %d bytes in all`, maxTriggerBytes)
	}
	return triggers
}

func (g *builder) triggeredTags(format jsonvalue.Value, next node) node {
	requireFormat(format, "triggered_tags")
	if len(format.Get("excludes").Items()) > 0 {
		refuse(`"excludes" is not supported`)
	}
	tags := tagSet{triggers: triggersOf(format), onlyOne: format.Get("stop_after_first").Bool()}
	for _, t := range typed(format, "tags", jsonvalue.Array).Items() {
		requireFormat(t.Get("content"), "json_schema")
		g.spend(len(tags.triggers))
		tags.add(t, t.Get("content").Get("json_schema"))
	}
	start, firstTag := g.freeText(tags, next)
	if format.Get("at_least_one").Bool() {
		return firstTag
	}
	return start
}

func requireFormat(format jsonvalue.Value, wanted string) {
	if kind := format.Get("type"); kind.Text() != wanted {
		refuse("the format type %.100s is not supported here; use %q", kind, wanted)
	}
}

// freeText returns the start of text with tags in it, and of a tag and what follows.
func (g *builder) freeText(t tagSet, next node) (start, firstTag node) {
	w := g.watchFor(t.triggers, next)
	start, firstTag = w.after(nil), g.Fork()
	afterTag := start
	if t.onlyOne {
		afterTag = next
	}
	for _, tag := range t.tags {
		content := g.document(jsonNotation{builder: g}, tag.schema, g.marked(tag.end, afterTag))
		g.Link(firstTag, g.marked(tag.begin, content))
		for _, trigger := range t.triggers {
			if rest, ok := strings.CutPrefix(tag.begin, trigger); ok {
				g.Link(w.entries[trigger], g.marked(rest, content))
			}
		}
	}
	return start, firstTag
}

// marked adds text in which added tokens stand as themselves.
func (g *builder) marked(text string, next node) node {
	g.checkLimits(len(text))
	g.spend(2 * len(text))
	for _, piece := range slices.Backward(g.Pieces(text)) {
		next = g.Marker(piece, next)
	}
	return next
}

// triggerWatch builds free text. Its states are the starts of triggers that the
// text can end in, as lists of pieces.
type triggerWatch struct {
	*builder
	triggers [][]string
	// entries has what follows each whole trigger, and nodes each state.
	entries, nodes map[string]node
	next           node
}

// watchFor starts free text that may end at next. The caller links each trigger's entry.
func (g *builder) watchFor(triggers []string, next node) *triggerWatch {
	w := &triggerWatch{builder: g, next: next, nodes: map[string]node{}, entries: map[string]node{}}
	for _, trigger := range triggers {
		w.triggers = append(w.triggers, g.Pieces(trigger))
		w.entries[trigger] = g.Fork()
	}
	return w
}

func (w *triggerWatch) after(text []string) node {
	w.checkLimits(0)
	w.spend(len(text) * len(text) / bytesPerStep)
	for i := range text {
		if entry, ok := w.entries[strings.Join(text[i:], "")]; ok {
			return entry
		}
	}
	for len(w.continuations(text)) == 0 {
		text = text[1:]
	}
	key := strings.Join(text, "")
	if _, ok := w.nodes[key]; !ok {
		w.nodes[key] = w.Fork(w.next)
		w.link(w.nodes[key], text)
	}
	return w.nodes[key]
}

func (w *triggerWatch) link(from node, text []string) {
	var pieces []string
	for i := range len(text) + 1 {
		pieces = append(pieces, w.continuations(text[i:])...)
	}
	slices.Sort(pieces)
	pieces = slices.Compact(pieces)
	for _, piece := range pieces {
		w.Link(from, w.Marker(piece, w.after(append(slices.Clip(text), piece))))
	}
	others := w.must("a trigger")(w.automata.Subtract(w.matching(`(?s).`), w.automata.Literals(pieces)))
	w.Link(from, w.language(others, w.Character, w.after(nil)))
}

// continuations returns the next piece of each trigger that starts with text.
func (w *triggerWatch) continuations(text []string) (pieces []string) {
	w.spend(len(w.triggers) + len(text)/8)
	for _, trigger := range w.triggers {
		if len(trigger) > len(text) && slices.Equal(trigger[:len(text)], text) {
			pieces = append(pieces, trigger[len(text)])
		}
	}
	return pieces
}
