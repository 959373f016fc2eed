package read

import "troupe/http/internal/api/wire"

// LeaveOutTool warns of a tool that the client expects the server to run. Agents declare
// some by default, and work without them.
func LeaveOutTool(tool *wire.Field) {
	tool.Warn("left out tools that only a hosted service can run", tool.Get("type").Text())
}

// LeaveOutResult warns of such a tool's call or result in the history.
func LeaveOutResult(item *wire.Field) {
	item.Warn("left out the past calls and results of hosted tools", item.Get("type").Text())
}
