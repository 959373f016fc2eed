package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"troupe/cmd/internal/flags"
	"troupe/cmd/internal/incident"
)

// replay exits with 1 if the machines fault, and with 2 if the file cannot be read or is past a limit.
func replay(args []string) error {
	var path string
	limits := incident.Limits{Time: 5 * time.Minute, MemoryGiB: 4}
	command := flags.Command{
		Usage: "Usage: troupe replay FILE\n\n" +
			"Prints the story of an incident file. After a crash of the scheduler or the cache, it then runs this\n" +
			"build's scheduler and cache on the file's recording, with no model, and exits with 1 if they fault.",
		Positional: "file",
		Groups: []flags.Group{{Flags: []flags.Flag{
			{Name: "file", Arg: "FILE", Value: flags.Text(&path)},
		}}, {Title: "Limits", Flags: []flags.Flag{
			{Name: "timeout", Arg: "SECONDS", Value: flags.Seconds(&limits.Time, time.Millisecond), Help: "Give up after so long"},
			{Name: "max-memory", Arg: "GIB", Value: flags.Float(&limits.MemoryGiB, 0.01, 1<<20), Help: "Give up past so much memory"},
		}}},
	}
	if err := parse(command, args); err != nil {
		return err
	}
	err := limits.Run(func() error { return tellAndReplay(path) })
	if err != nil && !errors.Is(err, errLogged) {
		return usageError{err}
	}
	return err
}

func tellAndReplay(path string) error {
	file, err := readIncident(path)
	if err != nil {
		return err
	}
	fmt.Print(file.Tell())
	account, faulted := file.Replay()
	fmt.Print(account)
	if faulted {
		return errLogged
	}
	return nil
}

func readIncident(path string) (*incident.File, error) {
	if path == "" {
		return nil, errors.New("name an incident file, as in: troupe replay ~/.local/state/troupe/incidents/NAME.jsonl.gz")
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = opened.Close() }() // It was only read.
	if info, err := opened.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name one incident file", path)
	}
	file, err := incident.Read(opened)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return file, nil
}
