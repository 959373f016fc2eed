package metrics

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"troupe/messages"
)

// Line is one of vLLM's periodic log lines.
type Line struct {
	// Text is in vLLM's words.
	Text string
	// Fields has the same figures for a program. Shares run from 0 to 1.
	Fields []slog.Attr
}

// LinesSince returns the lines for the time since before.
func (t *Totals) LinesSince(before *Totals, elapsed time.Duration) []Line {
	lines := []Line{t.engineLine(before, elapsed.Seconds())}
	if t.draftRounds > before.draftRounds {
		lines = append(lines, t.speculationLine(before, elapsed.Seconds()))
	}
	if line := t.transferLine(before); line.Fields != nil {
		lines = append(lines, line)
	}
	for i := range lines {
		lines[i].Fields = append(lines[i].Fields, slog.Int("engine", t.engine))
	}
	return lines
}

// IdleSince reports whether nothing has run since before, and nothing waits to.
func (t *Totals) IdleSince(before *Totals) bool {
	return t.outputTokens == before.outputTokens && t.running()+t.queued()+t.deferred() == 0
}

// figure is a field with no more digits than a reader can use.
func figure(name string, value float64) slog.Attr {
	return slog.Float64(name, math.Round(value*1e4)/1e4)
}

func (t *Totals) engineLine(before *Totals, seconds float64) Line {
	promptRate := float64(t.prompt.computed-before.prompt.computed) / seconds
	outputRate := float64(t.outputTokens-before.outputTokens) / seconds
	waiting := t.queued() + t.deferred()
	preemptions := t.preemptions - before.preemptions
	parts := []string{
		fmt.Sprintf("Avg prompt throughput: %.1f tokens/s", promptRate),
		fmt.Sprintf("Avg generation throughput: %.1f tokens/s", outputRate),
		fmt.Sprintf("Running: %d reqs", t.running()),
		fmt.Sprintf("Waiting: %d reqs", waiting),
	}
	if t.deferred() > 0 {
		parts = append(parts, fmt.Sprintf("Deferred: %d reqs", t.deferred()))
	}
	if preemptions > 0 {
		parts = append(parts, fmt.Sprintf("Preemptions: %d", preemptions))
	}
	parts = append(parts, fmt.Sprintf("GPU KV cache usage: %.1f%%", 100*t.usage()),
		fmt.Sprintf("Prefix cache hit rate: %.1f%%", 100*t.recentPrefix.rate()))
	fields := []slog.Attr{
		figure("prompt_tokens_per_second", promptRate), figure("output_tokens_per_second", outputRate),
		slog.Int("running", t.running()), slog.Int("waiting", waiting), slog.Int("deferred", t.deferred()),
		slog.Int("preemptions", preemptions),
		figure("kv_cache_usage", t.usage()), figure("prefix_cache_hit_rate", t.recentPrefix.rate()),
	}
	if t.recentExternal.queries > 0 {
		parts = append(parts, fmt.Sprintf("External prefix cache hit rate: %.1f%%", 100*t.recentExternal.rate()))
		fields = append(fields, figure("host_cache_hit_rate", t.recentExternal.rate()))
	}
	if t.recentImages.queries > 0 {
		parts = append(parts, fmt.Sprintf("MM cache hit rate: %.1f%%", 100*t.recentImages.rate()))
		fields = append(fields, figure("image_cache_hit_rate", t.recentImages.rate()))
	}
	return Line{Text: fmt.Sprintf("Engine %03d: %s", t.engine, strings.Join(parts, ", ")), Fields: fields}
}

func (t *Totals) speculationLine(before *Totals, seconds float64) Line {
	rounds := t.draftRounds - before.draftRounds
	drafted := t.draftTokens - before.draftTokens
	accepted := t.acceptedTokens - before.acceptedTokens
	rates := make([]float64, len(t.acceptedAt))
	rateTexts := make([]string, len(rates))
	for position := range rates {
		rates[position] = ratio(t.acceptedAt[position]-before.acceptedAt[position], rounds)
		rateTexts[position] = fmt.Sprintf("%.3f", rates[position])
	}
	text := fmt.Sprintf("SpecDecoding metrics: Mean acceptance length: %.2f, Accepted throughput: %.2f tokens/s, "+
		"Drafted throughput: %.2f tokens/s, Accepted: %d tokens, Drafted: %d tokens, "+
		"Per-position acceptance rate: %s, Avg Draft acceptance rate: %.1f%%",
		1+ratio(accepted, rounds), float64(accepted)/seconds, float64(drafted)/seconds,
		accepted, drafted, strings.Join(rateTexts, ", "), 100*ratio(accepted, drafted))
	return Line{Text: text, Fields: []slog.Attr{
		figure("mean_acceptance_length", 1+ratio(accepted, rounds)),
		slog.Int("accepted_tokens", accepted), slog.Int("drafted_tokens", drafted),
		figure("acceptance_rate", ratio(accepted, drafted)), slog.Any("acceptance_rate_by_position", rates),
	}}
}

// transferLine has no fields if nothing was copied.
func (t *Totals) transferLine(before *Totals) Line {
	verbs := [messages.Tiers]string{messages.Host: "store", messages.Device: "load"}
	var parts []string
	var fields []slog.Attr
	for _, to := range []messages.Tier{messages.Host, messages.Device} {
		now := t.copies[to]
		then := before.copies[to]
		if now.committed > then.committed {
			bytes := now.bytes - then.bytes
			seconds := (now.elapsed - then.elapsed).Seconds()
			parts = append(parts, fmt.Sprintf("%[1]s_total_bytes=%[2]d, %[1]s_total_time=%.6[3]f", transferTypes[to], bytes, seconds))
			fields = append(fields, slog.Int64(verbs[to]+"_bytes", bytes), slog.Float64(verbs[to]+"_seconds", seconds))
		}
	}
	return Line{Text: "KV Transfer metrics: " + strings.Join(parts, ", "), Fields: fields}
}
