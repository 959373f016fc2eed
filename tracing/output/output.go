// Package output reads what a process prints. It passes on each ordinary line, and keeps
// a crash report of the Go runtime in one piece, so that the log gets one entry for it.
package output

import (
	"bufio"
	"io"
	"regexp"
	"strings"
)

const (
	// maxLineBytes is where a long line is split.
	maxLineBytes = 16 << 10
	// maxReportBytes is how much of a crash report is kept. The goroutine that crashed comes first.
	maxReportBytes = 32 << 10
	// keptLines is how many ordinary lines are remembered.
	keptLines = 16
	// maxCauseBytes bounds a line that serves as a cause.
	maxCauseBytes = 300
)

// LineMessage is the message of a log entry that holds one line.
const LineMessage = "output of a child or a library"

// crashLine matches the first line of a crash report, after which the process exits.
var crashLine = regexp.MustCompile(`^(panic|fatal error|SIG[A-Z0-9]+): `)

// Ending is the last that a process printed.
type Ending struct {
	// Lines are the last ordinary lines, oldest first.
	Lines []string
	// Report is the start of its crash report, or empty.
	Report string
}

// Read gives each line that is not blank to onLine, until the output ends. Of a crash report
// it gives only the first line.
func Read(output io.Reader, onLine func(line string)) Ending {
	var ending Ending
	reader := bufio.NewReaderSize(output, maxLineBytes)
	for {
		data, _, err := reader.ReadLine()
		if err != nil {
			return ending
		}
		line := string(data)
		if strings.TrimSpace(line) == "" {
			continue
		}
		onLine(line)
		if crashLine.MatchString(line) {
			ending.Report = line + "\n" + readReport(reader)
			return ending
		}
		ending.Lines = append(ending.Lines[max(0, len(ending.Lines)+1-keptLines):], line)
	}
}

// readReport reads to the end, so that the process is never blocked.
func readReport(reader io.Reader) string {
	// After an error, what has been read is all that there is.
	report, _ := io.ReadAll(io.LimitReader(reader, maxReportBytes))
	if rest, _ := io.Copy(io.Discard, reader); rest > 0 {
		return string(report) + "\n(the rest is cut)"
	}
	return string(report)
}

// Cause returns the line that names the signal or the panic, or "" if there was no crash.
func (e Ending) Cause() string {
	first, _, _ := strings.Cut(e.Report, "\n")
	return clip(first)
}

// LastLine returns the last ordinary line, or "".
func (e Ending) LastLine() string {
	if len(e.Lines) == 0 {
		return ""
	}
	return clip(e.Lines[len(e.Lines)-1])
}

// String returns the lines and the report.
func (e Ending) String() string {
	return strings.TrimSpace(strings.Join(e.Lines, "\n") + "\n" + e.Report)
}

func clip(line string) string { return strings.ToValidUTF8(line[:min(len(line), maxCauseBytes)], "") }
