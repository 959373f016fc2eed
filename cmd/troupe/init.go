package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// runAsInit is troupe as a container's first process, which inherits every
// orphan. Reaping those here would also take the exit statuses that the engine
// waits for, so the command runs in a child, and this process only passes on
// signals and reaps. It returns the child's exit code.
func runAsInit() int {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	child, err := startCopy()
	if err != nil {
		fmt.Fprintln(os.Stderr, "troupe: start the server process:", err)
		return 1
	}
	go func() {
		for received := range signals {
			_ = child.Signal(received) // If it has gone, so has this process in a moment.
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case pid == child.Pid && status.Signaled():
			awaitOrphans()
			return 128 + int(status.Signal())
		case pid == child.Pid:
			awaitOrphans()
			return status.ExitStatus()
		case err != nil && !errors.Is(err, syscall.EINTR):
			fmt.Fprintln(os.Stderr, "troupe: wait for the server process:", err)
			return 1
		}
	}
}

// awaitOrphans gives the log's relay a moment to write the server's crash report. When
// this process exits, the kernel kills all the others.
func awaitOrphans() {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for {
			if _, err := syscall.Wait4(-1, nil, 0, nil); errors.Is(err, syscall.ECHILD) {
				return
			}
		}
	}()
	select {
	case <-gone:
	case <-time.After(time.Second):
	}
}

func startCopy() (*os.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// In a group of its own, it gets a terminal's Ctrl-C once, not twice.
	return os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
}
