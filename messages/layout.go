package messages

// BlockTokens is the number of positions in one block of KV.
const BlockTokens = 16

// Group names one kind of KV.
type Group uint8

// The block groups. A model with no sliding layers has only Full.
const (
	Full Group = iota
	Window
	// MaxGroups sizes arrays indexed by Group.
	MaxGroups = 2
)

func (g Group) String() string { return [...]string{"full", "window"}[g] }

// Tier names where a page lives.
type Tier uint8

// The tiers. On the CPU back end both are ordinary memory.
const (
	Device Tier = iota
	Host
	// Tiers sizes arrays indexed by Tier.
	Tiers = 2
)

func (t Tier) String() string { return [...]string{"device", "host"}[t] }

// Page indexes one tier's pool. The same index names each rank's slice.
type Page = int32

// Hash identifies content: a block with its whole prefix, or an image.
type Hash [32]byte

// Layout says how a model's KV is cut into pages.
type Layout struct {
	// PageBytes is the size of one page on one rank.
	PageBytes int64
	// PagesPerBlock is zero for a group that the model lacks.
	PagesPerBlock [MaxGroups]int
	// WindowTokens is how many keys a sliding layer sees, its own included.
	WindowTokens int
}

// Groups returns how many groups the model has.
func (l Layout) Groups() int {
	if l.PagesPerBlock[Window] == 0 {
		return 1
	}
	return MaxGroups
}

// FirstBlock returns the earliest block of g that the token at position reads.
func (l Layout) FirstBlock(g Group, position int) int {
	if g == Full {
		return 0
	}
	return max(0, position-l.WindowTokens+1) / BlockTokens
}

// PeakBlocks returns the blocks of g that a request of the given length needs at
// once when it advances by chunkTokens a step.
func (l Layout) PeakBlocks(g Group, tokens, chunkTokens int) int {
	if g == Full {
		return Blocks(tokens)
	}
	// A request keeps the window of its last whole block, and its chunk may begin
	// on the last position of the next.
	return min(Blocks(tokens), Blocks(l.WindowTokens-1)+Blocks(BlockTokens-1+chunkTokens))
}

// PeakPages returns the pages of those blocks in all groups.
func (l Layout) PeakPages(tokens, chunkTokens int) (pages int) {
	for g, size := range l.PagesPerBlock {
		pages += l.PeakBlocks(Group(g), tokens, chunkTokens) * size
	}
	return pages
}

// CapacityTokens returns the longest request whose peak fits in pages.
func (l Layout) CapacityTokens(pages, chunkTokens int) int {
	low := 0
	high := pages / l.PagesPerBlock[Full]
	for low < high {
		middle := (low + high + 1) / 2
		if l.PeakPages(middle*BlockTokens, chunkTokens) <= pages {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low * BlockTokens
}

// Blocks returns how many blocks cover tokens positions.
func Blocks(tokens int) int { return (tokens + BlockTokens - 1) / BlockTokens }
