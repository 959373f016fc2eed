package cache

import "troupe/messages"

// BeginStep writes into each row of a step the part of its tables that the
// workers lack.
func (c *Cache) BeginStep(step *messages.Step) {
	c.stepping = true
	for i := range step.Rows {
		row := &step.Rows[i]
		s := c.sequences[row.Request]
		if row.Start != nil {
			s.sent = 0
		}
		for kind, table := range s.tables {
			row.Tables[kind] = table.Pages(s.sent)
		}
		s.sent = s.end()
	}
}

// EndStep follows the end of that step.
func (c *Cache) EndStep() {
	c.stepping = false
	c.overlapped = nil
}
