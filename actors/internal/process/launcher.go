package process

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

// Launcher starts the children of one engine.
type Launcher struct {
	// held is what they run and inherit.
	held messages.Held
	// reserve has descriptors for the next launch.
	reserve reserve
}

// NewLauncher returns a launcher for the children of so many ranks. The first launch
// sets their descriptors aside. Close must follow.
func NewLauncher(held messages.Held, ranks int) *Launcher {
	return &Launcher{held: held, reserve: reserve{size: reserveSize(ranks)}}
}

// Close frees the descriptors that were set aside.
func (l *Launcher) Close() { l.reserve.close() }

// forkThread runs jobs on a thread that never exits, because the kernel sends the
// parent-death signal when the thread that forked does.
var forkThread = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread()
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

// Command says how to run one kind of child.
type Command struct {
	// Arguments begin with the program's path.
	Arguments []string
	// Defaults are variables, as NAME=value, that the child gets unless it inherits them.
	Defaults []string
}

// Start launches a child and sends it first, with the files that borrow returns.
func (l *Launcher) Start(child Command, first messages.Frame, borrow func() (Loan, error), hooks Hooks) (*Process, error) {
	p := &Process{reserve: &l.reserve, frames: make(chan messages.Frame, backlog)}
	_, p.expectsFiles = first.(*messages.StartKeeper)
	var loan Loan
	launch := func() (err error) {
		loan, err = borrow()
		if err != nil {
			return err
		}
		return l.fork(p, child)
	}
	launched := make(chan error)
	forkThread() <- func() {
		var err error
		l.reserve.use(launchDescriptors, func() { err = launch() })
		launched <- err
	}
	if err := <-launched; err != nil {
		loan.Return()
		return nil, err
	}
	hooks.Report(mail.Launched{PID: p.command.Process.Pid})
	gone := make(chan struct{})
	go p.write(first, loan, gone)
	go p.read(hooks, gone)
	return p, nil
}

// fork gives p its process and its socket.
func (l *Launcher) fork(p *Process, child Command) error {
	conn, theirs, err := messages.Pair()
	if err != nil {
		return err
	}
	defer func() { _ = theirs.Close() }() // The child has its own.
	printed, theirOutput, err := os.Pipe()
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	defer func() { _ = theirOutput.Close() }() // As above.
	command := l.held.Command(child.Arguments, theirs)
	// Of two values for one variable, the later counts.
	command.Env = slices.Concat(child.Defaults, command.Env)
	command.Stdout = theirOutput
	command.Stderr = theirOutput
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := command.Start(); err != nil {
		return errors.Join(err, conn.Close(), printed.Close())
	}
	p.command = command
	p.printed = printed
	p.conn = conn
	return nil
}
