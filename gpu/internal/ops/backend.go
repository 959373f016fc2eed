package ops

import (
	"os"

	"troupe/messages"
)

// Backend is one kind of hardware.
type Backend interface {
	// OpenStore prepares a keeper. It refuses a Setup that it cannot serve.
	OpenStore(setup messages.Setup, rank int) (Store, error)
	// OpenDevice prepares a worker and joins the other ranks. It may block until
	// they come. The files in peers stay open until the Device is closed.
	OpenDevice(setup messages.Setup, rank int, peers Peers) (Device, error)
}

// Shared is memory that another process can map.
type Shared struct {
	File *os.File
	// Bytes is the size to map: at least what was asked for.
	Bytes int64
}

// Peers is how the workers of one generation reach each other.
type Peers struct {
	// Meeting is a memfd, empty at first, that they share and may grow.
	Meeting *os.File
	// Exchanges has each rank's exchange region, or is empty if
	// Store.ExchangeBytes was zero. An earlier generation may have left anything
	// in them.
	Exchanges []Shared
}

// Region is memory that a keeper owns.
type Region struct {
	Addr Addr
	Shared
}

// Source is a block of a checkpoint's tensor in host memory: F32, BF16 or F16.
// Data starts at its first element and may be unaligned.
type Source struct {
	Data       []byte
	Rows, Cols int
	// Stride is the distance between rows, in elements.
	Stride int
	DType  DType
}

// Store is one rank's memory as its keeper sees it. Loading, from OpenStore to
// ReserveHost, happens on one goroutine locked to its thread; GrowHost, Copy
// and Health are then called from any goroutines at once. Every call is
// complete on the device when it returns.
type Store interface {
	// Budget returns how many bytes this rank may spend on regions and on its
	// worker's Device.Allocate: its part of the card's MemoryShare, less what the
	// back end itself needs in both processes. It is called before Allocate, and
	// fails if that much is not free. On CPU, limited is false.
	Budget() (bytes int64, limited bool, err error)
	// ExchangeBytes returns the size of the region through which this rank's
	// workers reduce, or zero if they need none.
	ExchangeBytes() int64
	// Allocate returns exportable memory, aligned to Alignment.
	Allocate(bytes int64) (Region, error)

	// Plan returns the format in which the back end will hold m's elements, and the
	// bytes that m takes, scales included. It refuses by name a format or a shape
	// that the back end lacks. Only a matrix that LoadQuantized will not fill may be
	// held in another format than its own.
	Plan(m Matrix) (held DType, bytes int64, err error)
	// Load fills a planned matrix that has no groups with the rows of parts, one after
	// another. For FP8 it quantizes each row, as [Quantize] does.
	Load(m Matrix, parts []Source) error
	// LoadQuantized fills a planned matrix with rows that are in its format already.
	// It reads each row once.
	LoadQuantized(m Matrix, source QuantizedSource) error
	// Randomize fills a planned matrix that has no groups with values uniform in
	// ±bound that depend only on seed and their place.
	Randomize(m Matrix, seed uint64, bound float32) error
	// Write copies data as it is.
	Write(dst Addr, data []byte) error
	// Seal ends the loading of a region. A back end that can, makes it
	// impossible to write from then on.
	Seal(region Region) error

	// ReserveHost maps memory, a memfd, as the host tier, which will hold pages like
	// those of pool. It takes no memory yet, and returns how many pages an earlier
	// keeper has left resident. The caller closes memory after the Store.
	ReserveHost(memory *os.File, pool Addr, pageBytes int64, pages int) (keptPages int, err error)
	// GrowHost makes host pages [first, first+count) resident and pins them, and leaves
	// their content as it is. Calls come one at a time, for at most 256 MiB or one page each.
	GrowHost(first, count int) error
	// Copy copies source[i] to destination[i], which is in the tier to. A load
	// never waits behind a store, and neither holds up a worker. A host page that is
	// not pinned yet is copied too, but more slowly.
	Copy(to messages.Tier, source, destination []messages.Page) error

	// Health reads the card. It is nil on CPU, or if the card cannot be read.
	Health() *messages.GPUHealth
	// Faults delivers what the card's driver reports. It is nil on CPU.
	Faults() <-chan *Fault
	// Close releases all memory and closes the regions' files.
	Close() error
}

// Fault is an error that may have spoiled memory.
type Fault struct {
	Cause  string
	Damage messages.Damage
}

func (f *Fault) Error() string { return f.Cause }
