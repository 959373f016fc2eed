package monitor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"troupe/tracing"
	"troupe/tracing/doctest"
)

func TestDocsListEveryMetric(t *testing.T) {
	s := play(t, Config{})
	s.commit(tracing.Keeper, 0, tracing.Ready, tracing.Ready, &tracing.Measured{})
	s.CountHTTP("/health", "GET", 200, 0)
	tables := metricTable(s.scrape(), "vLLM's", "vllm:|http_") + metricTable(s.scrape(), "troupe's", "troupe_")
	doctest.Check(t, "../../docs/metrics.md", "go test ./tracing/monitor -run Docs -update", tables)
}

// metricTable lists the families whose names have one of the prefixes.
func metricTable(scraped, title, prefixes string) string {
	table := "\n## " + title + "\n\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n"
	family := regexp.MustCompile(`# HELP ((?:` + prefixes + `)\S+) (.*)\n# TYPE \S+ (\w+)\n(.*)`)
	for _, match := range family.FindAllStringSubmatch(scraped, -1) {
		var labels []string
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(match[4], -1) {
			labels = append(labels, label[1])
		}
		labels = slices.DeleteFunc(labels, func(label string) bool { return label == "le" })
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", match[1], match[3], strings.Join(labels, ", "), match[2])
	}
	return table
}
