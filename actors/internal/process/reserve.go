package process

import (
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// regionDescriptors is the most that a keeper sends of its memory.
	regionDescriptors = 3
	// rankDescriptors is what the front has open for a rank: a socket, a pipe and a pidfd for
	// its keeper and for its worker, the keeper's regions, and the host tier.
	rankDescriptors = 2*3 + regionDescriptors + 1
	// launchDescriptors is the most that a launch opens: the workers' shared memory, a
	// socket pair, the child's standard input, two pipes and a pidfd.
	launchDescriptors = 9
	// slackDescriptors makes up for those that clients take while a launch runs.
	slackDescriptors = 9
)

func reserveSize(ranks int) int { return ranks*rankDescriptors + launchDescriptors + slackDescriptors }

// Descriptors returns the most descriptors that the children of so many ranks take
// in the front: those in use, and as many again in reserve.
func Descriptors(ranks int) int { return 2 * reserveSize(ranks) }

// reserve keeps descriptors open that serve no purpose, and closes them for the moment
// in which a child needs some. So a front whose clients have taken all the others can
// still replace every child. What a reaped child frees goes back to the reserve first.
type reserve struct {
	// mu guards the fields below.
	mu sync.Mutex
	// size is how many spares it tries to keep.
	size int
	// spares are the open descriptors.
	spares []int
	// users counts the calls of use that are running.
	users int
}

// use closes count spares, runs work, and then takes back what is free. Closing no
// more than work needs leaves little for a waiting connection to take meanwhile.
func (r *reserve) use(count int, work func()) {
	r.mu.Lock()
	r.users++
	r.release(count)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.users--
		r.fill()
	}()
	work()
}

func (r *reserve) fill() {
	for r.users == 0 && len(r.spares) < r.size {
		spare, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err != nil {
			return // The children have the rest.
		}
		r.spares = append(r.spares, spare)
	}
}

func (r *reserve) release(count int) {
	kept := max(0, len(r.spares)-count)
	for _, spare := range r.spares[kept:] {
		_ = unix.Close(spare) // Nothing was written to it.
	}
	r.spares = r.spares[:kept]
}

func (r *reserve) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size = 0
	r.release(len(r.spares))
}
