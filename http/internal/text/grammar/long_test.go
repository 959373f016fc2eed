//go:build long

package grammar

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

// large uses the tokenizer in TROUPE_LARGE_TOKENIZER, or else trains it.
func large(t testing.TB) model {
	dir := os.Getenv("TROUPE_LARGE_TOKENIZER")
	if dir == "" {
		dir = t.TempDir()
		python := cmp.Or(os.Getenv("TROUPE_PYTHON"), "python3")
		if out, err := exec.CommandContext(t.Context(), python, "../tokenizer/testdata/large_tokenizer.py", dir).CombinedOutput(); err != nil {
			t.Fatalf("%v; set TROUPE_PYTHON to a Python with tokenizers\n%s", err, out)
		}
	}
	return loadModel(dir, 1, 106, 50)
}

func TestManyRandomOutputsAreValid(t *testing.T) {
	if testing.Short() {
		t.Skip("TestRandomOutputsAreValid covers the same schemas")
	}
	t.Run("mini", func(t *testing.T) { mini().checkWalks(t, 200) })
	t.Run("large", func(t *testing.T) { large(t).checkWalks(t, 4) })
}

// BenchmarkMask times Mask and Next for each token of new random outputs, after
// twenty others have warmed the schema. "cold" is those twenty.
func BenchmarkMask(b *testing.B) {
	m := large(b)
	for _, s := range testSchemas(b) {
		if !slices.Contains([]string{"any object", "long string", "email", "pydantic model", "pydantic recursion", "set of strings"}, s.Key) {
			continue
		}
		b.Run(s.Key, func(b *testing.B) {
			var cold, warm []time.Duration
			for seed := range uint64(20) {
				cold = append(cold, m.timeOutput(b, JSONSchema(s.Value), seed)...)
			}
			for seed := uint64(20); b.Loop(); seed++ {
				warm = append(warm, m.timeOutput(b, JSONSchema(s.Value), seed)...)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(quantile(warm, 0.5), "median-µs/token")
			b.ReportMetric(quantile(warm, 0.99), "p99-µs/token")
			b.ReportMetric(quantile(cold, 1), "cold-worst-µs/token")
		})
	}
}

func (m model) timeOutput(b *testing.B, spec Spec, seed uint64) (times []time.Duration) {
	c, random := m.compile(b, spec), newRandom(seed)
	for len(times) < 200 {
		start := time.Now()
		mask := c.Mask()
		masking := time.Since(start)
		id, _ := m.pick(random, mask)
		start = time.Now()
		c, _ = c.Next(id)
		if times = append(times, masking+time.Since(start)); slices.Contains(m.stops, id) {
			break
		}
	}
	return times
}

func quantile(times []time.Duration, q float64) float64 {
	slices.Sort(times)
	return float64(times[int(q*float64(len(times)-1))]) / float64(time.Microsecond)
}

func TestManyRandomSchemasGiveValidOutputs(t *testing.T) {
	if testing.Short() {
		t.Skip("TestRandomSchemasGiveValidOutputs draws from the same schemas")
	}
	mini().checkRandomSchemas(t, 3000)
}
