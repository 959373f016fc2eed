package process

import (
	"log/slog"
	"strings"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

func noFiles() (Loan, error) { return Loan{}, nil }

func TestExitedSaysWhyAndComesAfterTheReaping(t *testing.T) {
	for script, want := range map[string]string{
		"head -c 1 <&3 >/dev/null; exit 7": "exit status 7",
		"echo no libcuda; exit 127":        `exit status 127, after printing "no libcuda"`,
		"echo 'panic: boom' >&2; exit 2":   "panic: boom",
		"echo a warning; kill -KILL $$":    "signal: killed",
		"echo rubbish >&3; exec sleep 600": "a frame that could not be read",
	} {
		reaped, exited := false, make(chan string)
		launcher := NewLauncher(messages.Held{}, 1)
		defer launcher.Close()
		_, err := launcher.Start(Command{Arguments: []string{"sh", "-c", script}}, &messages.Ping{}, noFiles, Hooks{
			Logger: slog.New(slog.DiscardHandler),
			Reaped: func() { reaped = true },
			Report: func(message mail.Message) {
				if message, ok := message.(mail.Exited); ok {
					exited <- message.Status
				}
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		if status := <-exited; !strings.Contains(status, want) || !reaped {
			t.Errorf("%s: the status is %q (reaped: %t), want %q", script, status, reaped, want)
		}
	}
}
