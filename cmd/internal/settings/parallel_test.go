package settings

import (
	"fmt"
	"strings"
	"testing"
)

func TestDeviceIDsListEachEngineInTurn(t *testing.T) {
	for line, want := range map[string]string{
		"m":                                  "[[0]]",
		"m -dp 1 --device-ids 3,2":           "[[3 2]]",
		"m -dp 3":                            "[[0] [1] [2]]",
		"m -dp 2 -tp 2":                      "[[0 1] [2 3]]",
		"m -dp 2 --device-ids 0,0":           "[[0] [0]]",
		"m -dp 2 --device-ids 0,0,1,1":       "[[0 0] [1 1]]",
		"m -dp 2 -tp 2 --device-ids 0 1 0 1": "[[0 1] [0 1]]",
		configFile(t, "model: m\ndata_parallel_size: 2\ndevice-ids: [1, 0]"): "[[1] [0]]",
	} {
		setup := mustResolve(t, CUDA, line).Setup()
		var got [][]int
		for engine := range setup.EngineCount() {
			got = append(got, setup.ForEngine(engine).DeviceIDs)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: the engines are on %v, want %s", line, got, want)
		}
	}
	if _, err := resolve(CUDA, "m -dp 2 --device-ids 0,1,2,3,4,4,5,5"); err == nil || !strings.Contains(err.Error(), "[4 4 5 5] puts some ranks together") {
		t.Errorf("the second engine's placement gave %v", err)
	}
}

func TestFlagsForSeveralNodesAreRefusedByName(t *testing.T) {
	for line, flag := range map[string]string{
		"-dp 4 -dpl 2":                 "--data-parallel-size-local",
		"--data-parallel-size-local 0": "--data-parallel-size-local",
		"-dp 2 -dpn 0":                 "--data-parallel-rank",
		"--data-parallel-rank 1":       "--data-parallel-rank",
		"-dpr 2":                       "--data-parallel-start-rank",
		"-dpa 10.0.0.1":                "--data-parallel-address",
		"-dpp 13345":                   "--data-parallel-rpc-port",
		"-dpb ray":                     "--data-parallel-backend",
		"-dph":                         "--data-parallel-hybrid-lb",
		"-dpe":                         "--data-parallel-external-lb",
		"-n 2":                         "--nnodes",
		"-r 1":                         "--node-rank",
		"--headless":                   "--headless",
	} {
		_, err := resolve(CPU, "m "+line)
		if err == nil || !strings.Contains(err.Error(), flag+": not supported") || !strings.Contains(err.Error(), "docs/scaling.md") {
			t.Errorf("%s: got %v, want a refusal of %s that points to the docs", line, err, flag)
		}
	}
}
