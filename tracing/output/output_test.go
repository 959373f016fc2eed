package output

import (
	"slices"
	"strings"
	"testing"
)

func read(text string) (lines []string, ending Ending) {
	ending = Read(strings.NewReader(text), func(line string) { lines = append(lines, line) })
	return lines, ending
}

func TestACrashReportStaysInOnePiece(t *testing.T) {
	for _, first := range []string{"panic: index out of range", "fatal error: out of memory", "SIGSEGV: segmentation violation"} {
		const stack = "\n\ngoroutine 1 [running]:\nmain.main()"
		lines, ending := read("NCCL WARN no panic: yet\r\n\n" + first + stack)
		if !slices.Equal(lines, []string{"NCCL WARN no panic: yet", first}) || ending.Cause() != first || ending.Report != first+stack {
			t.Errorf("the lines are %q, and the ending %+v", lines, ending)
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	flood := strings.Repeat("line\n", 100_000)
	lines, ending := read(flood + "no line end")
	if len(lines) != 100_001 || len(ending.Lines) != keptLines || ending.LastLine() != "no line end" || ending.Cause() != "" {
		t.Errorf("%d lines, and the ending %+v", len(lines), ending)
	}
	_, ending = read("panic: " + strings.Repeat("猫", 100_000) + "\n" + flood)
	if len(ending.String()) > 64<<10 || len(ending.Cause()) > maxCauseBytes || !strings.HasSuffix(ending.Cause(), "猫") {
		t.Errorf("%d bytes are kept, and the cause is %q", len(ending.String()), ending.Cause())
	}
}
