package process

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Exports keeps the descriptors of the keepers' memory for new workers. That
// memory lives as long as they do, so a keeper's are closed when it is reaped.
//
// It also keeps each rank's host tier for new keepers, until [Exports.Close]. The front
// never maps it.
//
// A child's first frame is written later, on another goroutine, so it borrows them.
// If one were closed meanwhile, its number could by then be a client's connection.
type Exports struct {
	// mu guards the fields below.
	mu sync.Mutex
	// keepers has each rank's regions, or nil while the rank has no keeper.
	keepers []*sharedFiles
	// hosts has each rank's host tier, or nil before its first keeper.
	hosts []*sharedFiles
	// meeting is the empty memory in which the workers of generation meet.
	meeting *sharedFiles
	// generation is that of the latest workers.
	generation uint64
}

// sharedFiles closes its files when their last user is done.
type sharedFiles struct {
	// files are open while there is a user.
	files []*os.File
	// users counts the loans, and the Exports while it keeps them.
	users atomic.Int32
}

func share(files []*os.File) *sharedFiles {
	if len(files) == 0 {
		return nil
	}
	s := &sharedFiles{files: files}
	s.users.Store(1)
	return s
}

// newMemory returns an empty memfd.
func newMemory(name string) (*sharedFiles, error) {
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the shared memory %s: %w", name, err)
	}
	return share([]*os.File{os.NewFile(uintptr(descriptor), name)}), nil
}

func (s *sharedFiles) release() {
	if s != nil && s.users.Add(-1) == 0 {
		Close(s.files)
	}
}

// Loan is descriptors that stay open until Return. The zero Loan has none.
type Loan struct {
	// Files are in the order in which a frame carries them.
	Files []*os.File
	// lenders own the files.
	lenders []*sharedFiles
}

func lend(lenders ...*sharedFiles) Loan {
	loan := Loan{lenders: lenders}
	for _, lender := range lenders {
		lender.users.Add(1)
		loan.Files = append(loan.Files, lender.files...)
	}
	return loan
}

// Return ends the loan. Call it once.
func (l Loan) Return() {
	for _, lender := range l.lenders {
		lender.release()
	}
}

// NewExports returns empty exports.
func NewExports(ranks int) *Exports {
	return &Exports{keepers: make([]*sharedFiles, ranks), hosts: make([]*sharedFiles, ranks)}
}

// Set replaces a keeper's descriptors. The old ones close once no loan has them.
func (e *Exports) Set(rank int, files []*os.File) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.keepers[rank].release()
	e.keepers[rank] = share(files)
}

// ForKeeper lends the descriptor that comes with a StartKeeper frame.
func (e *Exports) ForKeeper(rank int) (Loan, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.hosts[rank] == nil {
		host, err := newMemory(fmt.Sprint("troupe-host-", rank))
		if err != nil {
			return Loan{}, err
		}
		e.hosts[rank] = host
	}
	return lend(e.hosts[rank]), nil
}

// ForWorker lends the descriptors that come with a StartWorker frame.
func (e *Exports) ForWorker(generation uint64) (Loan, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for rank, regions := range e.keepers {
		if regions == nil {
			return Loan{}, fmt.Errorf("keeper %d has gone", rank)
		}
	}
	if e.meeting == nil || generation != e.generation {
		meeting, err := newMemory("troupe-ranks")
		if err != nil {
			return Loan{}, err
		}
		e.meeting.release()
		e.meeting = meeting
		e.generation = generation
	}
	return lend(append([]*sharedFiles{e.meeting}, e.keepers...)...), nil
}

// Close lets go of the workers' shared memory and of the host tiers. The keepers' own
// memory goes when they do.
func (e *Exports) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.meeting.release()
	e.meeting = nil
	for _, host := range e.hosts {
		host.release()
	}
	clear(e.hosts)
}

// Close closes descriptors of memory, where an error loses nothing.
func Close(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
