//go:build cuda

package cuda

import (
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/reduce"
	"troupe/gpu/internal/ops"
)

const stagingBytes = 16 << 20

// staging is pinned memory through which a step's inputs and results pass. A
// kernel moves them, so they never queue behind the keeper's page copies on the
// card's copy engines.
//
// Its halves take turns, and each turn ends with a download. That download is
// awaited before the next is queued, so a half is free when its turn comes again.
type staging struct {
	// memory has both halves.
	memory []byte
	// half is the one in use, 0 or 1.
	half int
	// used counts the bytes of it that are taken.
	used int
}

// take returns nil if there is no room.
func (s *staging) take(bytes int) []byte {
	halfBytes := len(s.memory) / 2
	if bytes == 0 || s.used+bytes > halfBytes {
		return nil
	}
	taken := s.memory[s.half*halfBytes+s.used:][:bytes]
	s.used += int(ops.Align(int64(bytes)))
	return taken
}

func (s *staging) endTurn() {
	s.half = 1 - s.half
	s.used = 0
}

func byteRow(address ops.Addr, bytes int) ops.Tensor { return ops.Dense(address, 1, bytes, ops.FP8) }

func stagedRow(staged []byte) ops.Tensor {
	return byteRow(ops.Addr(driver.HostPtr(staged)), len(staged))
}

func (d *device) Upload(dst ops.Addr, data []byte) {
	staged := d.staging.take(len(data))
	if staged == nil {
		d.stream.Upload(driver.Ptr(dst), data)
		return
	}
	copy(staged, data)
	d.Copy(byteRow(dst, len(data)), stagedRow(staged))
}

func (d *device) Download(dst []byte, src ops.Addr) error {
	return d.download(dst, src, func() func() error { return d.stream.Wait })()
}

func (d *device) QueueDownload(dst []byte, src ops.Addr) (wait func() error) {
	return d.download(dst, src, d.stream.Fence)
}

// download queues the copy, and then calls fence for a way to wait for it.
func (d *device) download(dst []byte, src ops.Addr, fence func() (wait func() error)) (wait func() error) {
	staged := d.staging.take(len(dst))
	if staged == nil {
		d.stream.Download(dst, driver.Ptr(src))
	} else {
		d.Copy(stagedRow(staged), byteRow(src, len(dst)))
	}
	d.staging.endTurn()
	arrived := fence()
	return func() error {
		if err := arrived(); err != nil {
			return d.gpu.Explain(err)
		}
		copy(dst, staged)
		return nil
	}
}

func (d *device) AllReduce(x ops.Tensor) { d.ranks.Sum(x) }

func (d *device) AllGather(dst, src ops.Tensor) {
	most := max(1, reduce.PartBytes/(src.Cols*src.DType.Bytes()))
	for first := 0; first < src.Rows; first += most {
		part := src.RowRange(first, min(most, src.Rows-first))
		d.ranks.Gather(driver.Ptr(part.Addr), part.Bytes(), func(parts []driver.Ptr) {
			for rank, address := range parts {
				part.Addr = ops.Addr(address)
				d.Copy(dst.RowRange(first, part.Rows).ColRange(rank*src.Cols, src.Cols), part)
			}
		})
	}
}
