// Package hostmemory maps the memory of one rank's host tier.
//
// That memory is a memfd which the front keeps open, so it outlives a keeper and ends
// with the server. Nothing here writes to it: its pages may hold an earlier keeper's KV.
package hostmemory

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// hugePageBytes is the size of a huge page on x86-64, and on arm64 with pages of 4 KiB.
	hugePageBytes = 2 << 20
	// shareBytes is how much one goroutine makes resident.
	shareBytes = 16 << 20
	// statBlockBytes is the unit in which fstat counts a file's memory.
	statBlockBytes = 512
)

// Memory is a keeper's mapping of the host tier.
type Memory struct {
	// Data is the whole tier. It starts at a multiple of [hugePageBytes].
	Data []byte
	// KeptBytes is how much of the tier earlier keepers have made resident.
	KeptBytes int

	// file is the memfd. It stays the caller's to close.
	file *os.File
	// addresses is the range of addresses that was set aside for [Memory.Data].
	addresses []byte
}

// Map maps a tier of the given size. An empty file takes that size for good, and a file
// of another size is refused. No memory is taken until [Memory.Populate].
func Map(file *os.File, bytes int) (*Memory, error) {
	size := roundUp(bytes, hugePageBytes)
	keptBytes, err := fixSize(file, size)
	if err != nil {
		return nil, err
	}
	// A huge page can be mapped only at a multiple of its size.
	addresses, err := unix.Mmap(-1, 0, size+hugePageBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("reserve %d bytes of addresses for the host tier: %w; lower --kv-offloading-size", size, err)
	}
	start := int(uintptr(unsafe.Pointer(&addresses[0])))
	data := addresses[roundUp(start, hugePageBytes)-start:][:size]
	_, err = unix.MmapPtr(int(file.Fd()), 0, unsafe.Pointer(&data[0]), uintptr(size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map the host tier: %w", err), unix.Munmap(addresses))
	}
	return &Memory{Data: data[:bytes], KeptBytes: min(keptBytes, bytes), file: file, addresses: addresses}, nil
}

// fixSize gives an empty file its size, and returns how much of the file is in memory.
func fixSize(file *os.File, size int) (keptBytes int, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return 0, fmt.Errorf("read the size of the host tier: %w", err)
	}
	if stat.Size == 0 {
		return 0, file.Truncate(int64(size))
	}
	if stat.Size != int64(size) {
		return 0, fmt.Errorf("the host tier has %d bytes, but this keeper would use %d", stat.Size, size)
	}
	return int(stat.Blocks) * statBlockBytes, nil
}

// Populate makes a range of [Memory.Data] resident, and leaves its content as it is.
// Left to a GPU's driver, the page faults would happen under a lock that stalls other
// processes' CUDA calls.
func (m *Memory) Populate(offset, bytes int) error {
	start := offset / hugePageBytes * hugePageBytes
	end := roundUp(offset+bytes, hugePageBytes)
	failures := make([]error, roundUp(end-start, shareBytes)/shareBytes)
	var shares sync.WaitGroup
	for i := range failures {
		from := start + i*shareBytes
		shares.Go(func() { failures[i] = m.populateShare(from, min(from+shareBytes, end)) })
	}
	shares.Wait()
	for _, err := range failures {
		if err != nil {
			return fmt.Errorf("take host memory: %w", err)
		}
	}
	return nil
}

// populateShare makes whole huge pages resident.
//
// Linux by default gives shared memory small pages, which are slow to pin and slow to
// give up when a keeper dies. From 6.1 on it makes a huge page on request, but only of
// a range that already has a small one.
func (m *Memory) populateShare(start, end int) error {
	for at := start; at < end; at += hugePageBytes {
		if err := m.allocate(at, os.Getpagesize()); err != nil {
			return err
		}
	}
	share := m.Data[start:end:end]
	_ = unix.Madvise(share, unix.MADV_COLLAPSE) // Small pages work too.
	if err := m.allocate(start, len(share)); err != nil {
		return err
	}
	// The compiler may drop a plain read whose value is not used.
	for at := 0; at < len(share); at += os.Getpagesize() {
		atomic.LoadUint32((*uint32)(unsafe.Pointer(&share[at])))
	}
	return nil
}

// allocate fills the holes in a range of the file. It answers a refusal with an error,
// where a page fault would raise SIGBUS.
func (m *Memory) allocate(offset, bytes int) error {
	for {
		err := unix.Fallocate(int(m.file.Fd()), 0, int64(offset), int64(bytes))
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Close ends the mapping. The pages stay for as long as any process has the file open.
func (m *Memory) Close() error { return unix.Munmap(m.addresses) }

func roundUp(bytes, unit int) int { return (bytes + unit - 1) / unit * unit }
