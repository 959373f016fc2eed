package serve

import (
	"os"
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a crash end the process with SIGABRT. Go would exit with 2, which here
// means a mistake in the flags, so that systemd would not restart the server. It leaves no
// core file, which would have prompts and keys. Whoever wants one sets GOTRACEBACK=crash.
func abortOnCrash() {
	if os.Getenv("GOTRACEBACK") == "crash" {
		return
	}
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // Any process may lower a limit.
	debug.SetTraceback("crash")
}
