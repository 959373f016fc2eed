// Package backend chooses between CPU and CUDA, and finds the program that runs
// the chosen back end's processes: troupe itself, or troupe-cuda beside it.
package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"troupe/cmd/internal/settings"
	"troupe/messages"
)

// Backend is a choice that has been made.
type Backend struct {
	// Device is CPU or CUDA.
	Device settings.Device
	// Program runs the keepers and workers.
	Program string
	// Reason says why this one was chosen.
	Reason string
	// Probe describes the program and its libraries. On CPU it has only the build.
	Probe messages.Probe
}

// Choose settles the device for engines whose ranks are on the given GPUs. Automatic choice takes the
// CPU only where there is no card: a card that cannot serve is an error, since a
// large model would be useless on the CPU, and late to show it.
func Choose(ctx context.Context, wanted settings.Device, placements ...[]int) (Backend, error) {
	self, err := os.Executable()
	if err != nil {
		return Backend{}, fmt.Errorf("find troupe's own program: %w", err)
	}
	cpu := Backend{Device: settings.CPU, Program: self, Reason: "--device cpu", Probe: messages.Probe{Build: messages.ThisBuild()}}
	if wanted == settings.CPU {
		return cpu, nil
	}
	program := filepath.Join(filepath.Dir(self), "troupe-cuda")
	found, err := probeEach(ctx, program, placements)
	_, unreached := errors.AsType[noDriverError](err)
	switch {
	case err == nil:
		return Backend{Device: settings.CUDA, Program: program, Reason: "found " + strings.Join(found.GPUs, "; "), Probe: found}, nil
	case wanted == settings.CUDA || ctx.Err() != nil:
		return Backend{}, fmt.Errorf("--device cuda: %w", err)
	case unreached && !hasCard(os.DirFS("/"), os.LookupEnv):
		cpu.Reason = err.Error()
		return cpu, nil
	}
	return Backend{}, fmt.Errorf("this machine has an NVIDIA GPU, but it cannot serve: %w (--device cpu serves without it)", err)
}

// WorkerDefaults returns variables for the workers of an engine with so many ranks.
//
// A CUDA context has eight pairs of work queues, unless the driver is told otherwise as
// it starts. Closing and opening them is much of a worker's restart, and a worker has
// only two streams. With several ranks the eight stay, since NCCL adds streams of its own.
func (b Backend) WorkerDefaults(ranks int) []string {
	if b.Device != settings.CUDA || ranks > 1 {
		return nil
	}
	return []string{"CUDA_DEVICE_MAX_CONNECTIONS=2"}
}
