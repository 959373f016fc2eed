package metrics

import (
	"fmt"
	"strings"
	"time"

	"troupe/messages"
)

// LinesSince words vLLM's periodic log lines for the time since before.
func (t *Totals) LinesSince(before *Totals, elapsed time.Duration) []string {
	lines := []string{t.engineLine(before, elapsed.Seconds())}
	if t.draftRounds > before.draftRounds {
		lines = append(lines, t.speculationLine(before, elapsed.Seconds()))
	}
	if line := t.transferLine(before); line != "" {
		lines = append(lines, line)
	}
	return lines
}

// IdleSince reports whether nothing has run since before, and nothing waits to.
func (t *Totals) IdleSince(before *Totals) bool {
	return t.outputTokens == before.outputTokens && t.running()+t.queued()+t.deferred() == 0
}

func (t *Totals) engineLine(before *Totals, seconds float64) string {
	parts := []string{
		fmt.Sprintf("Avg prompt throughput: %.1f tokens/s", float64(t.prompt.computed-before.prompt.computed)/seconds),
		fmt.Sprintf("Avg generation throughput: %.1f tokens/s", float64(t.outputTokens-before.outputTokens)/seconds),
		fmt.Sprintf("Running: %d reqs", t.running()),
		fmt.Sprintf("Waiting: %d reqs", t.queued()+t.deferred()),
	}
	if t.deferred() > 0 {
		parts = append(parts, fmt.Sprintf("Deferred: %d reqs", t.deferred()))
	}
	if t.preemptions > before.preemptions {
		parts = append(parts, fmt.Sprintf("Preemptions: %d", t.preemptions-before.preemptions))
	}
	parts = append(parts, fmt.Sprintf("GPU KV cache usage: %.1f%%", 100*t.usage()),
		fmt.Sprintf("Prefix cache hit rate: %.1f%%", 100*t.recentPrefix.rate()))
	if t.recentExternal.queries > 0 {
		parts = append(parts, fmt.Sprintf("External prefix cache hit rate: %.1f%%", 100*t.recentExternal.rate()))
	}
	if t.recentImages.queries > 0 {
		parts = append(parts, fmt.Sprintf("MM cache hit rate: %.1f%%", 100*t.recentImages.rate()))
	}
	return "Engine 000: " + strings.Join(parts, ", ")
}

func (t *Totals) speculationLine(before *Totals, seconds float64) string {
	rounds := t.draftRounds - before.draftRounds
	drafted := t.draftTokens - before.draftTokens
	accepted := t.acceptedTokens - before.acceptedTokens
	rates := make([]string, len(t.acceptedAt))
	for position := range rates {
		rates[position] = fmt.Sprintf("%.3f", ratio(t.acceptedAt[position]-before.acceptedAt[position], rounds))
	}
	return fmt.Sprintf("SpecDecoding metrics: Mean acceptance length: %.2f, Accepted throughput: %.2f tokens/s, "+
		"Drafted throughput: %.2f tokens/s, Accepted: %d tokens, Drafted: %d tokens, "+
		"Per-position acceptance rate: %s, Avg Draft acceptance rate: %.1f%%",
		1+ratio(accepted, rounds), float64(accepted)/seconds, float64(drafted)/seconds,
		accepted, drafted, strings.Join(rates, ", "), 100*ratio(accepted, drafted))
}

func (t *Totals) transferLine(before *Totals) string {
	var parts []string
	for _, to := range []messages.Tier{messages.Host, messages.Device} {
		now := t.copies[to]
		then := before.copies[to]
		if now.committed > then.committed {
			parts = append(parts, fmt.Sprintf("%[1]s_total_bytes=%[2]d, %[1]s_total_time=%.6[3]f",
				transferTypes[to], now.bytes-then.bytes, (now.elapsed-then.elapsed).Seconds()))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "KV Transfer metrics: " + strings.Join(parts, ", ")
}
