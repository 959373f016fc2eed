package actors_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"troupe/actors"
	"troupe/tracing"
	"troupe/tracing/doctest"
)

func TestDiagramsMatchTheTables(t *testing.T) {
	diagrams := ""
	for _, table := range actors.Tables() {
		diagrams += fmt.Sprintf("\n## %s\n\n```mermaid\nstateDiagram-v2\n%s```\n", table.Actor, arrows(table.Rows))
	}
	doctest.Check(t, "../docs/states.md", "go test ./actors -run Diagrams -update", diagrams)
}

// arrows draws one for each pair of states, with every event that joins them.
func arrows(rows []tracing.Transition) (text string) {
	var pairs []string
	events := map[string][]string{}
	for _, row := range rows {
		if row.From == tracing.New {
			row.From = "[*]"
		}
		pair := fmt.Sprintf("%s --> %s", row.From, row.To)
		if !slices.Contains(pairs, pair) {
			pairs = append(pairs, pair)
		}
		events[pair] = append(events[pair], string(row.Event))
	}
	for _, pair := range pairs {
		text += fmt.Sprintf("    %s: %s\n", pair, strings.Join(events[pair], ", "))
	}
	return text
}
