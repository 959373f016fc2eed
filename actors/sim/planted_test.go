package sim

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"troupe/actors/sim/planted"
)

func TestQuickSeedsFindEveryPlantedBug(t *testing.T) {
	program := planted.Build(t, "./testdata/search")
	for _, bug := range planted.Bugs {
		t.Run(bug.Name, func(t *testing.T) {
			search := exec.Command(program, "-report="+bug.Report,
				fmt.Sprint("-seeds=", mostSeeds), fmt.Sprint("-requests=", quickRequests), fmt.Sprint("-gc-percent=", gcPercent))
			search.Env = append(os.Environ(), planted.Variable+"="+bug.Name)
			output, err := search.CombinedOutput()
			headline, history, _ := strings.Cut(string(output), "\n")
			t.Log(headline)
			if err != nil || !strings.Contains(headline, "failed: "+bug.Report) || !strings.Contains(history, "history:") {
				t.Errorf("want a report of %q with its history, got %v:\n%s", bug.Report, err, output)
			}
		})
	}
}
