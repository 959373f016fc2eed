package logs

import (
	"io"
	"strings"
	"testing"
)

// A relay that waited for its reader would hang here.
func TestTheRelayTakesAWholeCrashReportThoughNobodyReadsTheLog(t *testing.T) {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	report := strings.NewReader("panic: broken\n" + strings.Repeat("goroutine 1 [running]:\n", 10_000))
	relayAsJSON(report, writer, 0)
	if report.Len() > 0 {
		t.Errorf("%d bytes were left unread", report.Len())
	}
}
