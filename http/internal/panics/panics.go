// Package panics keeps a panic within the request that caused it.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic that was kept within its request.
type Panic struct {
	// Report has the value and the stack, for the log.
	Report string
}

func (*Panic) Error() string {
	return "the server failed on this request; its log has the cause under the id in the X-Trace-Id header"
}

// Protect runs work and returns its panic as an error.
func Protect(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Panic{Report: fmt.Sprintf("%v\n%s", value, debug.Stack())}
		}
	}()
	return work()
}
