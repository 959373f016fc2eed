//go:build cuda

package store

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/hostmemory"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// hostTier is the pinned pool and the copies to and from it.
//
// The driver moves a page that is not pinned through a buffer of its own, at about a
// tenth of the rate on an H200.
type hostTier struct {
	// gpu is the rank's card.
	gpu *driver.Device
	// lanes has a stream for each destination.
	lanes [messages.Tiers]lane

	// pool is the address of device page 0.
	pool driver.Ptr
	// pageBytes is the size of a page.
	pageBytes int
	// stride is pageBytes in whole pages of the system, which is what it pins.
	stride int
	// mapping is the memory of the tier, or nil if there is none.
	mapping *hostmemory.Memory
	// pieces are the ranges that have been pinned.
	pieces [][]byte
	// pieceOf has, for each host page, the number of its piece from 1, or [notPinned].
	pieceOf []atomic.Int32
}

// notPinned is the piece of a page that none has pinned.
const notPinned = 0

// lane is the stream of one direction.
type lane struct {
	sync.Mutex
	stream *driver.Stream
}

func newHostTier(gpu *driver.Device) (t *hostTier, err error) {
	t = &hostTier{gpu: gpu}
	for i := range t.lanes {
		if t.lanes[i].stream, err = gpu.NewStream(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// ReserveHost implements ops.Store.
func (t *hostTier) ReserveHost(memory *os.File, pool ops.Addr, pageBytes int64, pages int) (keptPages int, err error) {
	t.pool = driver.Ptr(pool)
	t.pageBytes = int(pageBytes)
	t.stride = driver.Blocks(t.pageBytes, os.Getpagesize()) * os.Getpagesize()
	t.pieceOf = make([]atomic.Int32, pages)
	t.mapping, err = hostmemory.Map(memory, pages*t.stride)
	if err != nil {
		return 0, err
	}
	preferNode(t.mapping.Data, t.gpu.Bus)
	return t.mapping.KeptBytes / t.stride, nil
}

// preferNode asks for memory on the NUMA node of the device at bus, while that
// node has room. It is advice: a machine or container may not know or allow it.
func preferNode(memory []byte, bus string) {
	const preferred = 1 // MPOL_PREFERRED
	var nodes [16]uint64
	text, _ := os.ReadFile("/sys/bus/pci/devices/" + bus + "/numa_node")
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || node < 0 || node >= 64*len(nodes) {
		return
	}
	nodes[node/64] = 1 << (node % 64)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), preferred,
		uintptr(unsafe.Pointer(&nodes)), uintptr(64*len(nodes)+1), 0)
}

// GrowHost implements ops.Store.
func (t *hostTier) GrowHost(first, count int) error {
	if err := t.mapping.Populate(first*t.stride, count*t.stride); err != nil {
		return err
	}
	piece := t.mapping.Data[first*t.stride:][:count*t.stride]
	if err := t.gpu.Register(piece); err != nil {
		return t.gpu.Explain(err)
	}
	t.pieces = append(t.pieces, piece)
	for page := first; page < first+count; page++ {
		t.pieceOf[page].Store(int32(len(t.pieces)))
	}
	return nil
}

// Copy implements ops.Store.
func (t *hostTier) Copy(to messages.Tier, source, destination []messages.Page) error {
	device, host := source, destination
	if to == messages.Device {
		device, host = destination, source
	}
	lane := &t.lanes[to]
	lane.Lock()
	for first := 0; first < len(host); {
		pages := t.run(device[first:], host[first:])
		onDevice := t.pool.Add(int(device[first]) * t.pageBytes)
		onHost := t.mapping.Data[int(host[first])*t.stride:][:pages*t.pageBytes]
		if to == messages.Device {
			lane.stream.Upload(onDevice, onHost)
		} else {
			lane.stream.Download(onHost, onDevice)
		}
		first += pages
	}
	done := lane.stream.Mark()
	failed := lane.stream.Err()
	lane.Unlock()
	// Even after a failure, what was queued must end before its pages are used again.
	return t.gpu.Explain(errors.Join(failed, done.Wait(), done.Close()))
}

// run returns how many pages from the first can go in one copy. A copy must stay within
// one piece, and the next piece may be pinned at any moment, so other pages go singly.
func (t *hostTier) run(device, host []messages.Page) int {
	piece := t.pieceOf[host[0]].Load()
	if piece == notPinned || t.stride != t.pageBytes {
		return 1
	}
	pages := 1
	for pages < len(host) && device[pages] == device[pages-1]+1 &&
		host[pages] == host[pages-1]+1 && t.pieceOf[host[pages]].Load() == piece {
		pages++
	}
	return pages
}

func (t *hostTier) releaseHost() (err error) {
	if t.mapping == nil {
		return nil
	}
	for _, piece := range t.pieces {
		err = errors.Join(err, t.gpu.Unregister(piece))
	}
	return errors.Join(err, t.mapping.Close())
}
