package incident

import (
	"strings"
	"testing"

	"troupe/tracing"
)

func TestACauseKeepsNothingOfAClient(t *testing.T) {
	cases := []struct {
		scope       tracing.Scope
		cause, want string
	}{
		{tracing.ScopeRequest, "panic: no rule for\nmy secret", "panic: " + leftOut},
		{tracing.ScopeRequest, "panic: runtime error: index out of range [4711] with length 16", "panic: runtime error: index out of range [N] with length N"},
		{tracing.ScopeRequest, "the model produced non-finite logits", "the model produced non-finite logits"},
		{tracing.ScopeEngine, `the supervisor failed: panic: job 3 is {[4711 12] my salt}`, "the supervisor failed: panic: job N is ..."},
		{tracing.ScopeWorker, "internal error in cpu.embed, line 12: no row 4711", "internal error in cpu.embed, line 12: no row N"},
		{tracing.ScopeWorker, "row 3 has token 4711 after [12 13]", "row 3 has token N after [N N]"},
		{tracing.ScopeWorker, "worker 0 (pid 77) ended: signal: killed", "worker 0 (pid 77) ended: signal: killed"},
	}
	for _, c := range cases {
		if got := Cause(&tracing.Incident{Scope: c.scope, Cause: c.cause}); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

const crashReport = `panic: cannot parse my secret
	goroutine 9 of the secret

goroutine 7 [running]:
troupe/http.(*parser).next(0xc000012345, {0x1267, 0x2?})
	/src/http/parser.go:12 +0x1d
created by troupe/http.serve in goroutine 1

rax    0x1267
`

func TestACrashReportKeepsOnlyItsFrames(t *testing.T) {
	cause, stack := FrontCrash(crashReport)
	want := "goroutine 7 [running]:\ntroupe/http.(*parser).next(...)\n\t/src/http/parser.go:12 +0x1d\ncreated by troupe/http.serve in goroutine 1"
	if cause != "panic: "+leftOut || strings.TrimSpace(stack) != want {
		t.Errorf("got %q and\n%s", cause, stack)
	}
}

func TestAFatalErrorHasACause(t *testing.T) {
	if cause, stack := FrontCrash(crashReport[strings.Index(crashReport, "\ngoroutine 7"):]); cause != unnamedCrash || stack == "" {
		t.Errorf("got %q and\n%s", cause, stack)
	}
}

func TestTransitionsHaveNoText(t *testing.T) {
	const secret = "xylophone"
	arrived := &tracing.Arrived{RequestID: secret, PromptTokens: 7}
	lines := Transitions([]tracing.Record{
		{Detail: arrived}, {Detail: &tracing.Ended{Reason: "error", Cause: secret}},
		{Detail: &tracing.Incident{Cause: secret}}, {Detail: &tracing.Process{Cause: secret}}, {},
	})
	text := strings.Join(lines, "\n")
	if strings.Contains(text, secret) || !strings.Contains(text, "7 prompt tokens") || !strings.Contains(text, "Reason:error") {
		t.Errorf("got\n%s", text)
	}
	if arrived.RequestID != secret {
		t.Error("a record was changed")
	}
}

func TestAStackKeepsNoWordOfMemory(t *testing.T) {
	const (
		dump = "0x000000c000051f00:  0x0000000000001267 <0x0000126700001267"
		cut  = "troupe/gpu.embed(0x1267, {0x12"
		kept = "\t/src/embed.go:12 +0x1d pc=0x610a7c"
	)
	if got := Stack(dump + "\n" + cut + "\n" + kept); strings.Contains(got, "1267") || !strings.HasSuffix(got, kept) {
		t.Errorf("got\n%s", got)
	}
}
