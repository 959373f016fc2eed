package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"troupe/messages"
)

// launchBeside runs a copy of troupe with --device auto, beside a troupe-cuda that
// runs script. CUDA_VISIBLE_DEVICES hides any real card.
func launchBeside(t *testing.T, script string) *process {
	folder := t.TempDir()
	must(t, os.WriteFile(filepath.Join(folder, "script"), []byte("#!/bin/sh\n"+script+"\n"), 0o777))
	// Another process copies, so that no child of this one inherits a program open for writing.
	must(t, exec.Command("sh", "-ec", `cp "$1" "$0/troupe"; cp "$0/script" "$0/troupe-cuda"`, folder, binary).Run())
	command := exec.Command(filepath.Join(folder, "troupe"), "serve", miniModel, "--host=127.0.0.1", "--port=0")
	command.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES=")
	return launchCommand(t, command)
}

func TestACardThatCannotServeIsNoReasonToUseTheCPU(t *testing.T) {
	for want, script := range map[string]string{
		"cannot find cuBLAS": `echo "cannot find cuBLAS (libcublas.so.12)" >&2; exit 1`,
		"supports CUDA 11.8": `echo "no GPU can serve; the NVIDIA driver supports CUDA 11.8" >&2; exit 1`,
		"another version":    `echo "usage: troupe-cuda devices" >&2; exit 1`,
		"the two together":   `echo '{"Build": {"Protocol": "other"}}'`,
	} {
		p := launchBeside(t, script)
		eventually(t, "a back end is chosen", func() bool { return !p.running() || strings.Contains(p.log(), "using the") })
		if log := p.log(); strings.Contains(log, "using the") || p.wait() != 1 || !strings.Contains(log, want) || !strings.Contains(log, "--device cpu") {
			t.Errorf("want exit code 1 and %q; the log is: %s", want, log)
		}
	}
}

func TestAMachineWithoutACardUsesTheCPU(t *testing.T) {
	for _, script := range []string{
		`echo "troupe-cuda: error while loading shared libraries: libcuda.so.1: cannot open shared object file" >&2; exit 127`,
		`echo "Error in initialization, please refer to the manual for details on: NoDevice"; exit 1`,
	} {
		if s := adopt(launchBeside(t, script)); !strings.Contains(s.log(), "using the cpu back end") {
			t.Error("the log does not name the back end")
		}
	}
}

func TestOnlyTheWorkerOfASingleRankGetsFewerWorkQueues(t *testing.T) {
	if os.Getenv("TROUPE_BIN") != "" {
		t.Skip("prebuilt programs need not include the stand-in")
	}
	const variable = "CUDA_DEVICE_MAX_CONNECTIONS"
	valueIn := func(child messages.ChildState) string {
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", child.PID))
		must(t, err)
		for entry := range strings.SplitSeq(string(environment), "\x00") {
			if value, found := strings.CutPrefix(entry, variable+"="); found {
				return value
			}
		}
		return "unset"
	}
	expect := func(worker, keeper string, flags ...string) {
		t.Helper()
		state := startOverStandIns(t, 0, flags...).state()
		if w, k := valueIn(state.Workers[0]), valueIn(state.Keepers[0]); w != worker || k != keeper {
			t.Errorf("with %q, %s is %s in a worker and %s in a keeper, want %s and %s", flags, variable, w, k, worker, keeper)
		}
	}
	t.Setenv(variable, "5")
	expect("5", "5")
	must(t, os.Unsetenv(variable))
	expect("2", "unset")
	expect("unset", "unset", "--tensor-parallel-size=2")
}
