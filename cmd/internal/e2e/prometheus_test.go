//go:build long

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/monitor"
	"troupe/tracing/otlptest"
)

func TestPrometheusTakesTheMetricsRulesAndDashboard(t *testing.T) {
	promtool, prometheus := needProgram(t, "promtool"), needProgram(t, "prometheus")
	rules := filepath.Join(root, "docs", "monitoring", "alerts.yaml")
	if output, err := exec.Command(promtool, "check", "rules", rules).CombinedOutput(); err != nil {
		t.Errorf("promtool check rules: %v\n%s", err, output)
	}

	s := start(t, eventfulFlags(speculation(2))...)
	card := scriptedCard(t)
	ask := startPrometheus(t, prometheus, s.url, card.URL)
	eventually(t, "both targets are scraped", func() bool { return ask("count(troupe_build_info) == 2") })
	s.live()

	for _, query := range dashboardQueries(t) {
		eventually(t, "Prometheus has numbers for "+query, func() bool { return ask(query) })
	}
	text, err := os.ReadFile(rules)
	must(t, err)
	for _, name := range regexp.MustCompile(`(troupe_|vllm:)\w+`).FindAllString(string(text), -1) {
		if !ask(name) {
			t.Errorf("an alert reads %s, which has no data", name)
		}
	}
	lintMetrics(t, promtool, s.get("/metrics"))
}

// One replica has lost one of two engines, one has lost both, and one has lost its only one.
func TestAlertsTellALostEngineFromALostServer(t *testing.T) {
	cases := filepath.Join(t.TempDir(), "cases.yaml")
	must(t, os.WriteFile(cases, fmt.Appendf(nil, `
rule_files: [%q]
tests:
  - interval: 1m
    input_series:
      - {series: 'troupe_serving{job="troupe",instance="half",engine="0"}', values: 1x10}
      - {series: 'troupe_serving{job="troupe",instance="half",engine="1"}', values: 0x10}
      - {series: 'troupe_restarts_total{job="troupe",instance="half",engine="1"}', values: 1x10}
      - {series: 'troupe_serving{job="troupe",instance="both",engine="0"}', values: 0x10}
      - {series: 'troupe_serving{job="troupe",instance="both",engine="1"}', values: 0x10}
      - {series: 'troupe_restarts_total{job="troupe",instance="both",engine="1"}', values: 1x10}
      - {series: 'troupe_serving{job="troupe",instance="only"}', values: 0x10}
      - {series: 'troupe_restarts_total{job="troupe",instance="only"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, instance, engine) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TroupeEngineDown",instance="half",engine="1"}', value: 1}
          - {labels: '{alertname="TroupeNotServing",instance="both"}', value: 1}
          - {labels: '{alertname="TroupeNotServing",instance="only"}', value: 1}
`, filepath.Join(root, "docs", "monitoring", "alerts.yaml")), 0o600))
	if output, err := exec.Command(needProgram(t, "promtool"), "test", "rules", cases).CombinedOutput(); err != nil {
		t.Errorf("promtool test rules: %v\n%s", err, output)
	}
}

// lintMetrics allows only the remarks on names that vLLM chose.
func lintMetrics(t *testing.T, promtool, metrics string) {
	const onlyRemarks = 3
	command := exec.Command(promtool, "check", "metrics")
	command.Stdin = strings.NewReader(metrics)
	output, err := command.CombinedOutput()
	if err != nil && command.ProcessState.ExitCode() != onlyRemarks {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
	inherited := regexp.MustCompile(`^vllm:\S+ metric names should not contain ':'|^vllm:iteration_tokens_total non-counter`)
	for line := range strings.Lines(string(output)) {
		if !inherited.MatchString(line) {
			t.Errorf("promtool check metrics: %s", line)
		}
	}
}

// scriptedCard serves the metrics of a monitor that was given one made-up NVML
// reading, so that the GPU queries have data on any machine.
func scriptedCard(t *testing.T) *httptest.Server {
	watcher, err := monitor.Start(monitor.Config{Checker: noChecks{}, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	reading := &tracing.Measured{GPU: messages.GPUHealth{UUID: "GPU-0"}}
	if violation := watcher.Recorder().Commit([]tracing.Record{{Actor: tracing.Keeper, Detail: reading}}); violation != nil {
		t.Fatal(violation)
	}
	server := httptest.NewServer(watcher.Metrics())
	t.Cleanup(func() {
		server.Close()
		must(t, watcher.Close(context.Background()))
	})
	return server
}

type noChecks struct{}

func (noChecks) Check(*tracing.Record) *tracing.Violation { return nil }

// startPrometheus scrapes troupe and the card. It returns a function that reports
// whether a query gives a number.
func startPrometheus(t *testing.T, program, troupe, card string) func(query string) bool {
	folder, address := t.TempDir(), otlptest.Vacant(t)
	config := filepath.Join(folder, "prometheus.yaml")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s}
scrape_configs:
  - {job_name: troupe, static_configs: [{targets: [%q]}]}
  - job_name: card
    static_configs: [{targets: [%q]}]
    metric_relabel_configs: [{source_labels: [__name__], regex: troupe_(gpu_.*|build_info), action: keep}]
`, strings.TrimPrefix(troupe, "http://"), strings.TrimPrefix(card, "http://")), 0o600))
	launchCommand(t, exec.Command(program,
		"--config.file="+config, "--storage.tsdb.path="+folder, "--web.listen-address="+address))
	return func(query string) bool {
		var answer struct {
			Error string
			Data  struct{ Result []json.RawMessage }
		}
		// A comparison drops the NaN of a rate that divides by no traffic.
		if !fetchJSON("http://"+address+"/api/v1/query?query="+url.QueryEscape("("+query+") >= 0"), &answer) {
			time.Sleep(100 * time.Millisecond)
		}
		if answer.Error != "" {
			t.Fatalf("%s: %s", query, answer.Error)
		}
		return len(answer.Data.Result) > 0
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile(filepath.Join(root, "docs", "monitoring", "dashboard.json"))
	must(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$instance", ".+", "$__rate_interval", "10m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}
