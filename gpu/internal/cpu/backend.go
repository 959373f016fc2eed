package cpu

import (
	"fmt"
	"runtime"

	"troupe/gpu/internal/cpu/internal/pool"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Backend is the CPU. GOMAXPROCS, which follows the process's affinity and its
// cgroup's quota, gives the cores that the ranks of all engines share.
type Backend struct{}

// OpenStore prepares a keeper.
func (Backend) OpenStore(setup messages.Setup, _ int) (ops.Store, error) {
	if setup.Compute != messages.Float32 {
		return nil, fmt.Errorf("the CPU computes in float32, not %s; use --dtype float32 or auto", setup.Compute)
	}
	if setup.KV != messages.Float32 && setup.KV != messages.FP8 {
		return nil, fmt.Errorf("the CPU keeps KV in float32 or fp8, not %s; use --kv-cache-dtype auto or fp8", setup.KV)
	}
	return &store{threads: newPool(setup)}, nil
}

// OpenDevice prepares a worker. It does not wait for the other ranks.
func (Backend) OpenDevice(setup messages.Setup, rank int, peers ops.Peers) (ops.Device, error) {
	d := newDevice(newPool(setup))
	if setup.Ranks() > 1 {
		if err := d.join(peers.Meeting, rank, setup.Ranks()); err != nil {
			d.threads.Close()
			return nil, err
		}
	}
	return d, nil
}

func newPool(setup messages.Setup) *pool.Pool {
	return pool.New(runtime.GOMAXPROCS(0) / max(1, setup.AllRanks()))
}
