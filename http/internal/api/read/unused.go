package read

import (
	"math"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/generate"
)

// This file warns of what is read, but cannot be given on this server.

// LeaveOutTool warns of a tool that the client expects the server to run. Agents declare
// some by default, and work without them.
func LeaveOutTool(tool *wire.Field) {
	tool.Warn("left out tools that only a hosted service can run", tool.Get("type").Text())
}

// LeaveOutResult warns of such a tool's call or result in the history.
func LeaveOutResult(item *wire.Field) {
	item.Warn("left out the past calls and results of hosted tools", item.Get("type").Text())
}

// CheckThinking warns if field asks for thinking and the server has no parser for it. Off
// is the field's value for no thinking.
func CheckThinking(m *generate.Model, field *wire.Field, off string) {
	if asked := field.Text(); asked != "" && asked != off && !m.ParsesReasoning() {
		field.Warn("did not turn thinking on; for that, start the server with the model's --reasoning-parser", field.Path())
	}
}

// readPriority warns if the priority will not order the queue.
func readPriority(m *generate.Model, field *wire.Field) int {
	priority := field.Int(0, math.MinInt, math.MaxInt)
	if priority != 0 && !m.SchedulesByPriority() {
		field.Warn("ignored the priority; for that, start the server with --scheduling-policy priority", field.Path())
	}
	return priority
}
