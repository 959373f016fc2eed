package cpu

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/cpu/internal/pool"
	"troupe/gpu/internal/hostmemory"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// store is a keeper's memory.
type store struct {
	threads *pool.Pool
	memory  mappings
	files   []*os.File

	pageBytes int
	tiers     [messages.Tiers][]byte
	// host maps the host tier, or is nil if there is none.
	host *hostmemory.Memory
}

func (*store) Budget() (int64, bool, error) { return 0, false, nil }
func (*store) ExchangeBytes() int64         { return 0 }
func (*store) Health() *messages.GPUHealth  { return nil }
func (*store) Faults() <-chan *ops.Fault    { return nil }

func (s *store) Allocate(bytes int64) (ops.Region, error) {
	descriptor, err := unix.MemfdCreate("troupe", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return ops.Region{}, fmt.Errorf("make shared memory: %w", err)
	}
	file := os.NewFile(uintptr(descriptor), "shared memory")
	s.files = append(s.files, file)
	if err := file.Truncate(bytes); err != nil {
		return ops.Region{}, fmt.Errorf("make %d bytes of shared memory: %w", bytes, err)
	}
	data, err := s.memory.shared(file, bytes, readWrite, 0)
	return ops.Region{Addr: addrOf(data), Shared: ops.Shared{File: file, Bytes: bytes}}, err
}

func (*store) Write(dst ops.Addr, data []byte) error {
	copy(at[byte](dst, len(data)), data)
	return nil
}

func (*store) Seal(region ops.Region) error {
	if err := unix.Mprotect(at[byte](region.Addr, int(region.Bytes)), unix.PROT_READ); err != nil {
		return fmt.Errorf("make the weights read-only: %w", err)
	}
	// Kernels before 5.1 lack this seal. Workers still map the region read-only.
	_, err := unix.FcntlInt(region.File.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("seal the weights: %w", err)
	}
	return nil
}

func (s *store) ReserveHost(memory *os.File, pool ops.Addr, pageBytes int64, pages int) (keptPages int, err error) {
	s.pageBytes = int(pageBytes)
	for _, data := range s.memory {
		if offset := pool - addrOf(data); offset < ops.Addr(len(data)) {
			s.tiers[messages.Device] = data[offset:]
		}
	}
	s.host, err = hostmemory.Map(memory, s.pageBytes*pages)
	if err != nil {
		return 0, err
	}
	s.tiers[messages.Host] = s.host.Data
	return s.host.KeptBytes / s.pageBytes, nil
}

func (s *store) GrowHost(first, count int) error {
	return s.host.Populate(first*s.pageBytes, count*s.pageBytes)
}

func (s *store) Copy(to messages.Tier, source, destination []messages.Page) error {
	from := messages.Host
	if to == messages.Host {
		from = messages.Device
	}
	if len(source) != len(destination) {
		return fmt.Errorf("a copy has %d sources but %d destinations", len(source), len(destination))
	}
	for i := range source {
		src, srcErr := s.page(from, source[i])
		dst, dstErr := s.page(to, destination[i])
		if err := errors.Join(srcErr, dstErr); err != nil {
			return err
		}
		copy(dst, src)
	}
	return nil
}

func (s *store) page(tier messages.Tier, page messages.Page) ([]byte, error) {
	start := int(page) * s.pageBytes
	if page < 0 || start+s.pageBytes > len(s.tiers[tier]) {
		return nil, fmt.Errorf("the %s tier has no page %d", tier, page)
	}
	return s.tiers[tier][start:][:s.pageBytes], nil
}

func (s *store) Close() error {
	s.threads.Close()
	err := s.memory.release()
	if s.host != nil {
		err = errors.Join(err, s.host.Close())
		s.host = nil
	}
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	s.files = nil
	return err
}
