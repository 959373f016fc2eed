//go:build cuda

package cuda

import (
	"os"
	"slices"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/dynlib"
	"troupe/gpu/internal/cuda/reduce"
	"troupe/messages"
)

// Probe finds, before any weight is fetched, whatever would stop ranks on these
// GPUs: a missing or wrong library, an old driver, a card's compute mode, kernels
// that the card cannot load, a small /dev/shm.
func Probe(deviceIDs []int) (messages.Probe, error) {
	found := messages.Probe{Build: messages.ThisBuild()}
	var err error
	if found.GPUs, err = Devices(); err != nil {
		return found, err
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(deviceIDs))) {
		if err := driver.Check(id); err != nil {
			return found, err
		}
	}
	if found.Warnings, err = reduce.Rehearse(deviceIDs, os.Getenv); err != nil {
		return found, err
	}
	// A keeper warns if there is no NVML.
	for _, file := range []string{"libcuda.so.1", "libnvidia-ml.so.1"} {
		if path := dynlib.Locate(file); path != "" {
			found.DriverLibraries = append(found.DriverLibraries, path)
		}
	}
	found.Libraries = dynlib.Opened()
	return found, nil
}
