package check

import "troupe/tracing"

func (c *Checker) checkWorker(record *tracing.Record) *tracing.Violation {
	rank := record.ID
	switch detail := record.Detail.(type) {
	case *tracing.Process:
		if record.To == tracing.Dead {
			delete(c.workers, rank)
		} else {
			c.workers[rank] = detail.Generation
		}
	case *tracing.Dispatched:
		if record.Epoch != c.number || detail.Generation != c.workers[rank] {
			return broken(staleIsInert, 0, nil, "worker %d took a step of epoch %d and generation %d", rank, record.Epoch, detail.Generation)
		}
		s := c.inFlight(detail.Step)
		if s == nil || s.given[rank] || s != c.steps[0] && !c.steps[0].given[rank] {
			return broken(stepsAreBounded, 0, nil, "worker %d took step %d, which is not the next in flight", rank, detail.Step)
		}
		s.given[rank] = true
	case *tracing.Returned:
		if s := c.inFlight(detail.ID); s != nil && record.Epoch == c.number {
			s.reported[rank] = true
		}
	}
	c.followChild(record)
	return nil
}

func (c *Checker) followKeeper(record *tracing.Record) {
	if returned, ok := record.Detail.(*tracing.Returned); ok && record.Epoch == c.number && c.transfers[returned.ID] != nil {
		c.transfers[returned.ID].reports++
	}
	c.followChild(record)
}

// followChild notes whether a worker's or keeper's process may be touching pages.
func (c *Checker) followChild(record *tracing.Record) {
	child := tracing.Owner{Actor: record.Actor, ID: record.ID}
	switch record.To {
	case tracing.Busy:
		c.busy[child] = true
	case tracing.Ready, tracing.Dead:
		delete(c.busy, child)
	}
}
