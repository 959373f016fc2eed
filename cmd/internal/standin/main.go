// Command standin takes the place of troupe-cuda, so that the front can be measured
// on a machine with no GPU. Its keepers hold no memory. Its workers compute nothing:
// each step takes the time in TROUPE_STANDIN_STEP, such as 20ms, or none.
//
// Build it as troupe-cuda beside a copy of troupe, and serve with --device cuda. The
// picks are made up, so it suits neither grammars, drafts nor log-probabilities.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"troupe/messages"
)

func main() {
	if err := run(); err != nil && !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func run() error {
	if len(os.Args) > 1 && os.Args[1] == "probe" {
		return json.NewEncoder(os.Stdout).Encode(messages.Probe{Build: messages.ThisBuild(), GPUs: []string{device}})
	}
	stepTime, err := time.ParseDuration(cmp.Or(os.Getenv("TROUPE_STANDIN_STEP"), "0s"))
	if err != nil {
		return fmt.Errorf("TROUPE_STANDIN_STEP: %w", err)
	}
	// A signal to the whole group must leave the front time to drain.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	conn, err := messages.Open(os.NewFile(messages.ChildSocket, "the socket to the front"))
	if err != nil {
		return err
	}
	first, _, err := conn.Receive()
	if err != nil {
		return err
	}
	switch start := first.(type) {
	case *messages.StartKeeper:
		return keep(conn)
	case *messages.StartWorker:
		return work(conn, start, stepTime)
	}
	return fmt.Errorf("the first frame is a %T", first)
}
