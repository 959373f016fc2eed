package child

import (
	"cmp"
	"fmt"
	"math"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
	"troupe/messages"
)

// defaultCPUPoolBytes is the pool on CPU, where no share of a card sizes it.
const defaultCPUPoolBytes = 2 << 30

// hostMarginBytes is left for the front and for the children's own heaps.
const hostMarginBytes = 256 << 20

// needs is what one rank takes beside its pages.
type needs struct {
	layout                   messages.Layout
	weightBytes, workerBytes int64
}

type pageCounts struct{ device, host int }

// countPages sizes both tiers, or says what does not fit and what would.
//
// Only the first start checks. A later keeper would find much of the memory taken
// by the other ranks, and must make the pool that live requests were sized against.
func (n needs) countPages(start *messages.StartKeeper, store ops.Store) (pageCounts, error) {
	setup := start.Setup
	pages := func(bytes int64) int { return int(min(bytes/n.layout.PageBytes, math.MaxInt32)) }
	if first := start.Predecessor; first != nil {
		return pageCounts{device: cmp.Or(pages(setup.KVBytes), first.DevicePages), host: first.HostPages}, nil
	}
	budget, onCard, err := store.Budget()
	if err != nil && setup.KVBytes == 0 {
		return pageCounts{}, err
	}
	// A fixed pool replaces the share of the card, so that need not be free.
	onCard = onCard || err != nil
	available := cmp.Or(setup.AvailableBytes, AvailableBytes())
	if !onCard && (setup.KVIsDefault || setup.KVBytes == 0) {
		setup.KVBytes = n.fitDefaultPool(setup, available)
	}
	poolBytes, err := n.poolBytes(setup, budget)
	if err != nil {
		return pageCounts{}, err
	}
	if err := n.checkHost(setup, available, onCard); err != nil {
		return pageCounts{}, err
	}
	return pageCounts{device: pages(poolBytes), host: pages(setup.HostBytes / int64(setup.AllRanks()))}, nil
}

// leastPoolBytes holds one block of every group.
func (n needs) leastPoolBytes() int64 {
	return int64(n.layout.PeakPages(messages.BlockTokens, messages.BlockTokens)) * n.layout.PageBytes
}

// fitDefaultPool sizes a pool on CPU that no flag gave. The ranks' pools take at
// most half of what the weights and the host tier leave; the rest is for the steps'
// activations and the front.
func (n needs) fitDefaultPool(setup messages.Setup, available int64) int64 {
	ranks := int64(setup.AllRanks())
	left := available - ranks*n.weightBytes
	if setup.HostBytes > 0 {
		left -= setup.HostBytes + hostMarginBytes
	}
	return max(n.leastPoolBytes(), min(cmp.Or(setup.KVBytes, defaultCPUPoolBytes), left/2/ranks))
}

func (n needs) poolBytes(setup messages.Setup, budget int64) (int64, error) {
	least := n.leastPoolBytes()
	left := budget - n.weightBytes - n.workerBytes
	switch {
	case setup.KVBytes >= least:
		return setup.KVBytes, nil
	case setup.KVBytes > 0:
		return 0, fmt.Errorf("--kv-cache-memory-bytes %d holds less than one block of %d tokens; it must be at least %d",
			setup.KVBytes, messages.BlockTokens, least)
	case left < least:
		return 0, fmt.Errorf("the model does not fit: a rank needs %s for weights, %s for a step and more for KV, "+
			"but --gpu-memory-utilization %g leaves it %s; raise that or --tensor-parallel-size%s%s",
			gibibytes(n.weightBytes), gibibytes(n.workerBytes), setup.MemoryShare, gibibytes(max(0, budget)), orQuantize(setup), orFewerEngines(setup))
	}
	return left, nil
}

// checkHost refuses what would end in the kernel killing a process.
func (n needs) checkHost(setup messages.Setup, available int64, onCard bool) error {
	if !onCard {
		weightBytes := n.weightBytes * int64(setup.AllRanks())
		if weightBytes+n.leastPoolBytes()*int64(setup.AllRanks()) > available {
			return fmt.Errorf("the model does not fit: its weights take %s and KV needs more, but this machine or its cgroup has %s of memory available; "+
				"use a GPU or a smaller model%s%s", gibibytes(weightBytes), gibibytes(available), orQuantize(setup), orFewerEngines(setup))
		}
		available -= weightBytes
		if fits := available / int64(setup.AllRanks()); setup.KVBytes > fits {
			return fmt.Errorf("--kv-cache-memory-bytes asks for %s a rank, more than this machine or its cgroup can give; %s would fit",
				gibibytes(setup.KVBytes), gibibytes(fits))
		}
		available -= setup.KVBytes * int64(setup.AllRanks())
	}
	if fits := max(0, available-hostMarginBytes); setup.HostBytes > fits {
		return fmt.Errorf("--kv-offloading-size asks for %s, more than this machine or its cgroup can give; %s would fit",
			gibibytes(setup.HostBytes), gibibytes(fits))
	}
	return nil
}

// orQuantize returns one more fix for a model that does not fit, or "" if its weights are quantized already.
func orQuantize(setup messages.Setup) string {
	if quant.Used(setup) {
		return ""
	}
	return ", or pass --quantization fp8"
}

// orFewerEngines returns one more fix for a model that does not fit, or "" if there is one engine.
func orFewerEngines(setup messages.Setup) string {
	if setup.EngineCount() == 1 {
		return ""
	}
	return fmt.Sprintf(", or lower --data-parallel-size, since each of the %d engines holds the whole model", setup.EngineCount())
}

// gibibytes rounds down, so that a size it suggests does fit.
func gibibytes(bytes int64) string {
	return fmt.Sprintf("%.2f GiB", math.Floor(float64(bytes)/(1<<30)*100)/100)
}
