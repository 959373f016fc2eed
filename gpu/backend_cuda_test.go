//go:build cuda

package gpu_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"troupe/gpu"
	"troupe/gpu/cuda"
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// compute is the format in which this build's back end is tested.
const compute = messages.BFloat16

// profileVariable makes a worker print the costs of every second step.
const profileVariable = "TROUPE_TEST_PROFILE"

// hasFP8Arithmetic reports whether the back end rounds activations to fp8 for fp8 weights.
func hasFP8Arithmetic() bool {
	for card, err := range driver.Visible() {
		return must(card, err).Hopper
	}
	panic("there is no GPU")
}

func backend() gpu.Backend {
	if os.Getenv(profileVariable) != "" {
		return profiledBackend{}
	}
	if os.Getenv(routingVariable) != "" {
		return routeCountingBackend{}
	}
	return cuda.Backend{}
}

type profiledBackend struct{ cuda.Backend }

func (p profiledBackend) OpenDevice(setup messages.Setup, rank int, peers ops.Peers) (ops.Device, error) {
	device, err := p.Backend.OpenDevice(setup, rank, peers)
	if err != nil {
		return nil, err
	}
	return &profiledDevice{profiler: device.(profiler)}, nil
}

// profiler leaves graphs out, since they hide their kernels.
type profiler interface {
	ops.Device
	Profile() (stop func() (map[string]driver.Cost, error))
}

type profiledDevice struct {
	profiler
	// steps counts those that have ended.
	steps int
	// stop is nil unless the present step is being profiled.
	stop func() (map[string]driver.Cost, error)
}

func (d *profiledDevice) Upload(dst ops.Addr, data []byte) {
	if d.steps%2 == 1 && d.stop == nil {
		d.stop = d.Profile()
	}
	d.profiler.Upload(dst, data)
}

func (d *profiledDevice) QueueDownload(dst []byte, src ops.Addr) (wait func() error) {
	d.steps++
	err := d.Download(dst, src)
	if err == nil && d.stop != nil {
		err = d.printCosts()
		d.stop = nil
	}
	return func() error { return err }
}

func (d *profiledDevice) printCosts() error {
	costs, err := d.stop()
	for _, name := range slices.SortedFunc(maps.Keys(costs), func(a, b string) int { return cmp.Compare(costs[b].Time, costs[a].Time) }) {
		calls, seconds := costs[name].Calls, costs[name].Time.Seconds()
		fmt.Fprintf(os.Stderr, "  %-28s %4d x %8.1f µs = %8.3f ms\n", name, calls, seconds*1e6/float64(calls), seconds*1e3)
	}
	return err
}
