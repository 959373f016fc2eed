package sim

import (
	"testing"

	"troupe/messages"
	"troupe/tracing"
)

func TestDigestTellsApartRecordsThatDifferDeepInside(t *testing.T) {
	row := func(row messages.Row) tracing.Detail {
		return &tracing.Planned{Step: &messages.Step{Rows: []messages.Row{row}}}
	}
	block := func(content tracing.Content) tracing.Detail {
		return &tracing.Blocks{Blocks: []tracing.Block{{Content: &content}}}
	}
	seen := map[digest]int{}
	for i, detail := range []tracing.Detail{
		nil, &tracing.Cleared{}, &tracing.Census{}, &tracing.Census{IdlePages: [messages.Tiers]int{0, 1}},
		row(messages.Row{}), row(messages.Row{Sample: true}), row(messages.Row{Tokens: []int32{0}}), row(messages.Row{Targets: []int32{0}}),
		row(messages.Row{Start: &messages.Start{}}), row(messages.Row{Start: &messages.Start{Sampling: messages.Sampling{TopP: 1}}}),
		block(tracing.Content{}), block(tracing.Content{Salt: "a"}), block(tracing.Content{Salt: "b"}),
		block(tracing.Content{Parent: messages.Hash{31: 1}}), block(tracing.Content{Tokens: [messages.BlockTokens]int32{15: 1}}),
		&tracing.Incident{Cause: "a"}, &tracing.Incident{Cause: "b"},
	} {
		var d digest
		d.addRecord(&tracing.Record{Detail: detail})
		if earlier, found := seen[d]; found {
			t.Errorf("records %d and %d have one digest", earlier, i)
		}
		seen[d] = i
	}
}
