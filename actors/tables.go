package actors

import (
	"troupe/actors/internal/blockgroup"
	"troupe/actors/internal/cache"
	"troupe/actors/internal/child"
	"troupe/actors/internal/request"
	"troupe/actors/internal/scheduler"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/transfer"
	"troupe/tracing"
)

// Tables returns the transitions of every kind of actor.
func Tables() []tracing.Table {
	return []tracing.Table{
		request.Table.Table, scheduler.Table.Table, cache.Table.Table, blockgroup.Transitions.Table, transfer.Table.Table,
		child.WorkerTable.Table, child.KeeperTable.Table, supervisor.Table.Table,
	}
}
