package backend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"troupe/messages"
)

// probeTimeout allows for a driver that has to wake eight cards, and for NCCL.
const probeTimeout = 2 * time.Minute

// noDriverError is a failure that came before the driver could list the cards, and
// so does not tell whether there are any.
type noDriverError struct{ error }

// probeEach probes the GPUs of every engine at once. Ranks reduce only within their engine,
// so one probe of all the GPUs would ask for links that nothing uses.
func probeEach(ctx context.Context, program string, placements [][]int) (messages.Probe, error) {
	if len(placements) == 0 {
		return probe(ctx, program, nil)
	}
	placements = slices.CompactFunc(slices.Clone(placements), slices.Equal)
	found := make([]messages.Probe, len(placements))
	var probes errgroup.Group
	for i, deviceIDs := range placements {
		probes.Go(func() (err error) {
			found[i], err = probe(ctx, program, deviceIDs)
			return err
		})
	}
	err := probes.Wait()
	all := found[0]
	for _, other := range found[1:] {
		all.Warnings = addNew(all.Warnings, other.Warnings)
		all.Libraries = addNew(all.Libraries, other.Libraries)
	}
	return all, err
}

// addNew appends the items that list lacks.
func addNew(list, items []string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// probe asks troupe-cuda whether the GPUs can serve, since only it may touch the driver.
func probe(ctx context.Context, program string, deviceIDs []int) (found messages.Probe, err error) {
	if _, err := os.Stat(program); err != nil {
		return found, noDriverError{fmt.Errorf("there is no %s; for a GPU, install a release or build it with cmd/troupe-cuda/build.sh", program)}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	args := []string{"probe"}
	for _, id := range deviceIDs {
		args = append(args, strconv.Itoa(id))
	}
	var output strings.Builder
	if err := runTool(ctx, program, nil, &output, args...); err != nil {
		return found, explainProbe(ctx, program, err, oneLine(output.String()))
	}
	this := messages.ThisBuild()
	// The report is the last line, since NCCL_DEBUG also writes to standard output.
	text := strings.TrimSpace(output.String())
	report := text[strings.LastIndexByte(text, '\n')+1:]
	if json.Unmarshal([]byte(report), &found) != nil || found.Build.Protocol != this.Protocol {
		return found, otherVersion(program)
	}
	if theirs := found.Build.Revision; theirs != "" && this.Revision != "" && theirs != this.Revision {
		found.Warnings = append(found.Warnings,
			fmt.Sprintf("troupe was built from commit %.12s and %s from %.12s; build or install the two together", this.Revision, program, theirs))
	}
	return found, nil
}

func otherVersion(program string) error {
	return fmt.Errorf("%s is of another version than troupe; build or install the two together", program)
}

// explainProbe covers the loader and the driver's Go package, which fail before
// troupe-cuda can say why. The latter writes to standard output, which said has.
func explainProbe(ctx context.Context, program string, err error, said string) error {
	switch complaint := err.Error(); {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the NVIDIA driver has not answered in %s; check nvidia-smi and dmesg", probeTimeout)
	case strings.HasPrefix(complaint, "usage:"):
		return otherVersion(program)
	case strings.Contains(complaint, "loading shared libraries: libcuda.so"):
		return noDriverError{errors.New("there is no NVIDIA driver (libcuda.so.1); install one, or in a container pass --gpus all")}
	case strings.HasPrefix(said, "Error in initialization"):
		return noDriverError{fmt.Errorf("the NVIDIA driver offers no GPU (%s); check nvidia-smi and CUDA_VISIBLE_DEVICES", said)}
	case errors.Is(err, errNotRun):
		return noDriverError{err}
	}
	return err
}

// hasCard reports whether this process has been given an NVIDIA GPU. It goes by the
// device files, because a container sees its host's cards in /proc and /sys.
func hasCard(root fs.FS, lookupEnv func(string) (string, bool)) bool {
	if visible, set := lookupEnv("CUDA_VISIBLE_DEVICES"); set {
		// CUDA stops at the first entry that names no card, and so these hide all.
		first, _, _ := strings.Cut(strings.TrimSpace(visible), ",")
		_, notNumber := strconv.ParseUint(first, 10, 31)
		if notNumber != nil && !strings.HasPrefix(first, "GPU-") && !strings.HasPrefix(first, "MIG-") {
			return false
		}
	}
	cards, _ := fs.Glob(root, "dev/nvidia[0-9]*") // The pattern is well formed.
	return len(cards) > 0
}
