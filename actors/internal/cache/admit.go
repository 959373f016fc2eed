package cache

import (
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// Hit is what an admission found.
type Hit struct {
	// Sequence is the request's KV, until [Cache.Release].
	Sequence *Sequence
	// Tokens is where the request resumes.
	Tokens int
	// Loading is set if the request must wait for [Loaded] before its first step.
	Loading bool
	// Report says where the tokens were found.
	Report tracing.Admitted
}

// refusal remembers an admission that failed, since looking a long prompt up again
// in every step would slow every stream.
type refusal struct {
	// job is nil if there is none.
	job *mail.Job
	// wantedPages is how many pages would have had to be spare, before the lookup.
	wantedPages int
}

// Admit finds and holds a job's cached prefix, if it may read one, and starts to
// load what is on the host. It does so only if the rest of the job's tokens fit
// beside what the other requests were promised. Otherwise it holds nothing.
func (c *Cache) Admit(job *mail.Job, mayRead bool) (Hit, bool) {
	if c.refusal.job == job {
		return Hit{}, false
	}
	s := c.newSequence(job)
	longest := c.lookUp(s, mayRead)
	hit := s.describeHit(longest.end)
	loadPages := c.loadPages(s)
	if lacking := loadPages + c.promisedPages(s) - c.sparePages(); lacking > 0 {
		s.release()
		c.refusal = refusal{job: job, wantedPages: c.sparePages() + lacking}
		return Hit{}, false
	}
	c.sequences[job.Request] = s
	if loadPages > 0 {
		c.startLoad(s, loadPages)
		hit.Loading = true
		hit.Report.Transfer = s.load.frame.ID
	}
	c.inheritProgress(s)
	c.markPoints(s, longest)
	c.note(&tracing.Placed{Request: job.Request, HitTokens: hit.Tokens, Tokens: job.Tokens.Len()})
	c.note(&tracing.Found{Request: job.Request, Contents: s.job.Contents[:s.committed]})
	return hit, true
}

// Forecast returns how many of a waiting job's tokens a hit would have now. It
// holds nothing afterwards.
func (c *Cache) Forecast(job *mail.Job, mayRead bool) int {
	s := c.newSequence(job)
	c.lookUp(s, mayRead)
	s.release()
	return s.committed * messages.BlockTokens
}

// Shortfall follows a refusal. The function that it returns reports whether the
// requests released since then have left enough room to try again.
func (c *Cache) Shortfall() (madeUp func() bool) {
	wanted := c.refusal.wantedPages
	return func() bool { return c.sparePages() >= wanted }
}

func (c *Cache) newSequence(job *mail.Job) *Sequence {
	s := &Sequence{job: job, admittedTokens: job.Tokens.Len()}
	s.points.PromptEnd = len(job.Tokens.Prompt) / messages.BlockTokens
	for _, group := range c.groups {
		s.tables = append(s.tables, group.NewTable(job.Request))
	}
	return s
}

// prefix is the longest run of blocks that the first group had of a sequence.
type prefix struct {
	// end counts the blocks.
	end int
	// promptEnd is that of the request that computed the last one.
	promptEnd int
}

// lookUp holds what the furthest resume point needs in every group. The last token
// is always left to compute, since its logits are needed.
func (c *Cache) lookUp(s *Sequence, mayRead bool) (longest prefix) {
	if !c.PrefixCaching || !mayRead {
		return prefix{}
	}
	s.hashBlocks()
	return s.hold(s.job.Contents[:(s.job.Tokens.Len()-1)/messages.BlockTokens])
}

// hold has each group in turn hold what it needs, which may move the point back.
// That takes nothing from the groups before it but the end of what they hold.
func (s *Sequence) hold(contents []*tracing.Content) (longest prefix) {
	for kind, table := range s.tables {
		table.LookUp(contents, s.job.Images)
		contents = contents[:table.End()]
		if kind == 0 {
			longest = prefix{end: table.End(), promptEnd: table.PromptEnd()}
		}
	}
	s.committed = len(contents)
	for _, table := range s.tables {
		table.Trim(s.committed)
	}
	return longest
}

func (s *Sequence) describeHit(longestBlocks int) Hit {
	hit := Hit{Sequence: s, Tokens: s.committed * messages.BlockTokens}
	report := tracing.Admitted{Tokens: s.job.Tokens.Len(), DeviceTokens: hit.Tokens, FullTokens: longestBlocks * messages.BlockTokens}
	for kind, table := range s.tables {
		blocks, firstOnHost := table.Count()
		report.Blocks[kind] = blocks
		report.DeviceTokens = min(report.DeviceTokens, firstOnHost*messages.BlockTokens)
	}
	report.HostTokens = hit.Tokens - report.DeviceTokens
	hit.Report = report
	return hit
}

// loadPages counts the pages of the host blocks that s holds.
func (c *Cache) loadPages(s *Sequence) (pages int) {
	for kind, table := range s.tables {
		blocks, _ := table.Count()
		pages += blocks[messages.Host] * c.groups[kind].PagesPerBlock
	}
	return pages
}

// PeakChunk returns the most positions that a request must be able to compute
// in one step: its largest image, or a token with its drafts.
func PeakChunk(images []messages.Image, draftTokens int) int {
	chunk := 1 + draftTokens
	for _, image := range images {
		chunk = max(chunk, image.Tokens)
	}
	return chunk
}

// promisedPages returns the pages that s still needs to reach the end of the
// tokens with which it was admitted.
func (c *Cache) promisedPages(s *Sequence) (pages int) {
	if s.caughtUp {
		return 0
	}
	chunkTokens := PeakChunk(s.job.Images, c.DraftTokens)
	for kind, group := range c.groups {
		peak := group.Policy.PeakBlocks(s.admittedTokens, chunkTokens)
		pages += max(0, peak-s.tables[kind].Len()) * group.PagesPerBlock
	}
	return pages
}

// sparePages counts the device pages that no request holds or was promised.
func (c *Cache) sparePages() int {
	pages := c.availablePages(messages.Device)
	for _, s := range c.sequences {
		pages -= c.promisedPages(s)
	}
	for _, place := range c.parked {
		pages -= place.promisedPages
	}
	return pages
}
