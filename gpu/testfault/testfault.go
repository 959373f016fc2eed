// Package testfault spoils a back end in ways that report no error, so that tests
// can show that such damage is found. No program of the product imports it.
package testfault

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"sync"

	"troupe/gpu"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// FlipRestoredBit returns a back end, for one rank, whose keeper flips one bit of a
// value in the first page that it loads from the host tier. It is for the test model
// TenToOne, with KV in float32 or bfloat16.
func FlipRestoredBit(backend gpu.Backend) gpu.Backend { return flippingBackend{backend} }

type flippingBackend struct{ ops.Backend }

func (b flippingBackend) OpenStore(setup messages.Setup, rank int) (ops.Store, error) {
	store, err := b.Backend.OpenStore(setup, rank)
	if err != nil {
		return nil, err
	}
	open := func() (ops.Device, error) { return b.OpenDevice(setup, rank, ops.Peers{}) }
	return &flippingStore{Store: store, openDevice: open, valueBytes: ops.DTypeOf(setup.KV).Bytes()}, nil
}

type flippingStore struct {
	ops.Store
	// openDevice gives a way to read device memory, which a Store lacks.
	openDevice func() (ops.Device, error)
	// valueBytes is the size of one number in a page.
	valueBytes int
	// pool is the address of device page 0.
	pool ops.Addr
	// pageBytes is the size of a page.
	pageBytes int64
	// flipped is done at the first load.
	flipped sync.Once
}

func (s *flippingStore) ReserveHost(memory *os.File, pool ops.Addr, pageBytes int64, pages int) (keptPages int, err error) {
	s.pool = pool
	s.pageBytes = pageBytes
	return s.Store.ReserveHost(memory, pool, pageBytes, pages)
}

func (s *flippingStore) Copy(to messages.Tier, source, destination []messages.Page) error {
	if err := s.Store.Copy(to, source, destination); err != nil || to != messages.Device {
		return err
	}
	s.flipped.Do(func() {
		// An error would be a failed copy, which the engine hides as a cache miss.
		if err := s.flip(destination[0]); err != nil {
			panic(err)
		}
	})
	return nil
}

// flip changes the bit on the device, and reads it back.
func (s *flippingStore) flip(page messages.Page) error {
	runtime.LockOSThread() // A Device belongs to one thread.
	defer runtime.UnlockOSThread()
	device, err := s.openDevice() // The keeper's exit frees it.
	if err != nil {
		return err
	}
	// The back ends order keys and values differently, but in both this eighth of
	// the page holds values.
	eighth := make([]byte, s.pageBytes/8)
	address := s.pool + ops.Addr(int64(page)*s.pageBytes+6*int64(len(eighth)))
	if err := device.Download(eighth, address); err != nil {
		return err
	}
	if !enlargeOne(eighth, s.valueBytes) {
		return errors.New("the page has no value between 2 and 8")
	}
	device.Upload(address, eighth)
	stored := make([]byte, len(eighth))
	if err := device.Download(stored, address); err != nil {
		return err
	}
	if !bytes.Equal(stored, eighth) {
		return errors.New("the flipped bit did not reach the page")
	}
	return nil
}

// enlargeOne makes the last value whose size is between 2 and 8 larger by a factor of
// 65,536. It stays finite, and outweighs rounding however little attention it gets.
func enlargeOne(values []byte, valueBytes int) bool {
	// In float32 and bfloat16, the last byte has the sign and the top of the exponent.
	const (
		sign        = 0x80
		twoToEight  = 0x40
		exponentBit = 0x08
	)
	for last := len(values) - 1; last >= 0; last -= valueBytes {
		if values[last]&^sign == twoToEight {
			values[last] ^= exponentBit
			return true
		}
	}
	return false
}
