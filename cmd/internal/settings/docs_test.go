package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"troupe/cmd/internal/flags"
	"troupe/tracing/doctest"
)

func TestDocsListEveryFlag(t *testing.T) {
	doctest.Check(t, "../../../docs/flags.md", "go test ./cmd/internal/settings -update", tables())
}

func tables() (text string) {
	for _, group := range Groups() {
		if group.Title == "" {
			continue
		}
		text += "\n## " + group.Title + "\n\n| Flag | Default | Meaning |\n|---|---|---|\n"
		for _, f := range group.Flags {
			text += fmt.Sprintf("| `%s` | %s | %s |\n", f.Spelling(), f.Default(), f.Help)
		}
	}
	text += "\n## Environment\n\n| Variable | Meaning |\n|---|---|\n"
	for _, v := range variables {
		text += fmt.Sprintf("| `%s` | %s |\n", v.name, v.help)
	}
	text += "\nThese are ignored with a notice. Those that only choose among vLLM's kernels, compilers and processes draw none.\n\n" +
		"| Variables | Why, or what to do |\n|---|---|\n"
	for _, group := range ignoredVariables {
		reason := strings.ReplaceAll(group.reason, "|", `\|`)
		text += fmt.Sprintf("| `%s` | %s |\n", strings.Join(strings.Fields(group.names), "` `"), reason)
	}
	return text + byReason("Ignored with a notice", "These vLLM flags change no result here.", ignoredFlags()) +
		byReason("Refused", "These would change results. A value that asks for what troupe does anyway, "+
			"such as `--pipeline-parallel-size 1`, is accepted.", defaults().refusedFlags())
}

func byReason(title, lead string, rows []flags.Flag) string {
	text := "\n## " + title + "\n\n" + lead + "\n\n| Flags | Why, or what to do |\n|---|---|\n|"
	for i, f := range rows {
		text += " `--" + f.Name + "`"
		if i+1 == len(rows) || rows[i+1].Help != f.Help {
			text += " | " + f.Help + " |\n|"
		}
	}
	return strings.TrimSuffix(text, "|")
}

func TestKubernetesManifestHasValidArguments(t *testing.T) {
	data, err := os.ReadFile("../../../docs/kubernetes/troupe.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var deployment struct {
		Spec struct {
			Replicas int
			Strategy struct{ Type string }
			Template struct {
				Spec struct {
					Grace      float64 `yaml:"terminationGracePeriodSeconds"`
					Containers []struct {
						Args      []string
						Resources struct{ Requests map[string]string }
						Readiness struct {
							Get struct{ Path string } `yaml:"httpGet"`
						} `yaml:"readinessProbe"`
					}
				}
			}
		}
	}
	if err := yaml.Unmarshal(data, &deployment); err != nil {
		t.Fatal(err)
	}
	pod := deployment.Spec.Template.Spec
	s, err := Parse(pod.Containers[0].Args, func(string) (string, bool) { return "", false })
	if err != nil || len(s.Notices) > 0 || s.ShutdownTimeout.Seconds() >= pod.Grace {
		t.Errorf("got %+v, %v, with %v seconds of grace", s, err, pod.Grace)
	}
	if strategy := deployment.Spec.Strategy.Type; strategy != "Recreate" {
		t.Errorf("the strategy %q needs a second set of GPUs for an update", strategy)
	}
	if pod.Containers[0].Resources.Requests["ephemeral-storage"] == "" {
		t.Error("the pod asks for no storage for the weights")
	}
	if deployment.Spec.Replicas == 1 && pod.Containers[0].Readiness.Get.Path != "/health" {
		t.Error("the only replica would leave its Service during a recovery")
	}
}
