//go:build cuda

package driver

// #include <cuda.h>
import "C"

import (
	"time"
	"unsafe"

	"gorgonia.org/cu"
)

// Stream is a queue of work that the device runs in order.
type Stream struct {
	Device *Device

	stream  cu.Stream
	err     error
	profile *profile
	// capturing is true inside Capture.
	capturing bool
	// replaying is true from a Replay until the next Wait.
	replaying bool
}

// NewStream returns a stream that runs beside all others.
func (d *Device) NewStream() (*Stream, error) {
	s := &Stream{Device: d}
	return s, d.Do("make a stream", func() (err error) {
		s.stream, err = cu.MakeStream(cu.NonBlocking)
		return err
	})
}

// Handle returns the CUstream, for libraries.
func (s *Stream) Handle() unsafe.Pointer { return unsafe.Pointer(s.stream.C()) }

func (s *Stream) handle() C.CUstream { return C.CUstream(s.Handle()) }

// Queue runs a call that puts work on the stream, unless an earlier one failed.
func (s *Stream) Queue(what string, call func() error) {
	if s.err != nil {
		return
	}
	if s.profile != nil {
		defer s.profile.around(s, what)()
	}
	s.err = s.Device.Do(what, call)
}

func (s *Stream) queue(what string, call func() C.CUresult) {
	s.Queue(what, func() error { return check(call()) })
}

// Fail stops the stream with err, if that is its first error.
func (s *Stream) Fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// Err returns the stream's first error so far.
func (s *Stream) Err() error { return s.err }

// Wait returns once all queued work is complete, with the stream's first error.
func (s *Stream) Wait() error {
	s.Fail(s.Device.call("run on "+s.Device.Name, func() C.CUresult { return C.cuStreamSynchronize(s.handle()) }))
	s.replaying = false
	return s.err
}

// Upload copies to the device. Ordinary memory may be reused as soon as Upload
// returns; pinned memory is read later, when the stream gets there.
func (s *Stream) Upload(to Ptr, from []byte) {
	if len(from) > 0 {
		s.Queue("upload", func() error {
			return cu.MemcpyHtoDAsync(cu.DevicePtr(to), start(from), int64(len(from)), s.stream)
		})
	}
}

// Download copies from the device. The bytes are there after Wait.
func (s *Stream) Download(to []byte, from Ptr) {
	if len(to) > 0 {
		s.Queue("download", func() error {
			return cu.MemcpyDtoHAsync(start(to), cu.DevicePtr(from), int64(len(to)), s.stream)
		})
	}
}

// Copy copies within the device.
func (s *Stream) Copy(to, from Ptr, bytes int) {
	s.Queue("copy", func() error {
		return cu.MemcpyDtoDAsync(cu.DevicePtr(to), cu.DevicePtr(from), int64(bytes), s.stream)
	})
}

// Fill sets bytes to value. 0xff makes NaN in every float format.
func (s *Stream) Fill(to Ptr, value byte, bytes int) {
	s.Queue("fill", func() error { return cu.MemsetD8Async(cu.DevicePtr(to), value, int64(bytes), s.stream) })
}

// Signal writes a word once all earlier work and its writes are complete.
func (s *Stream) Signal(word Ptr, value uint32) {
	s.queue("signal", func() C.CUresult {
		return C.cuStreamWriteValue32(s.handle(), C.CUdeviceptr(word), C.cuuint32_t(value), C.CU_STREAM_WRITE_VALUE_DEFAULT)
	})
}

// Await holds later work back until a word equals value. It occupies no
// multiprocessor, so other processes on the card run meanwhile.
func (s *Stream) Await(word Ptr, value uint32) {
	s.queue("await", func() C.CUresult {
		return C.cuStreamWaitValue32(s.handle(), C.CUdeviceptr(word), C.cuuint32_t(value), C.CU_STREAM_WAIT_VALUE_EQ)
	})
}

// Event marks a point in a stream.
type Event struct {
	device *Device
	event  cu.Event
}

// Mark returns an event that is reached when the work queued so far is complete.
// The caller closes it.
func (s *Stream) Mark() *Event {
	e := &Event{device: s.Device}
	s.Fail(s.Device.Do("record an event", func() (err error) {
		if e.event, err = cu.MakeEvent(cu.BlockingSyncEvent); err != nil {
			return err
		}
		return e.event.Record(s.stream)
	}))
	return e
}

// Fence returns a function that waits for the work queued so far, as [Stream.Wait]
// does, but for none that is queued later. Any goroutine may call it, once.
func (s *Stream) Fence() (wait func() error) {
	e := &Event{device: s.Device}
	s.Fail(s.Device.Do("record an event", func() (err error) {
		if e.event, err = cu.MakeEvent(cu.DisableTiming); err != nil {
			return err
		}
		return e.event.Record(s.stream)
	}))
	if err := s.err; err != nil {
		return func() error { return err }
	}
	return func() error {
		if err := s.Device.Do("run on "+s.Device.Name, e.event.Synchronize); err != nil {
			return err
		}
		return e.Close()
	}
}

// Wait sleeps until the event is reached.
func (e *Event) Wait() error { return e.device.Do("wait for an event", e.event.Synchronize) }

// Since returns the device's time from an earlier event to e. Both have been reached.
func (e *Event) Since(earlier *Event) (time.Duration, error) {
	var milliseconds float64
	err := e.device.Do("time two events", func() (err error) {
		milliseconds, err = earlier.event.Elapsed(e.event)
		return err
	})
	return time.Duration(milliseconds * float64(time.Millisecond)), err
}

// Close frees the event.
func (e *Event) Close() error {
	return e.device.Do("free an event", func() error { return cu.DestroyEvent(&e.event) })
}
