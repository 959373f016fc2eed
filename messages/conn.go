package messages

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// Frame is a value that a Conn can carry.
type Frame interface{ frame() }

func (*StartKeeper) frame() {}
func (*Progress) frame()    {}
func (*KeeperReady) frame() {}
func (*Pin) frame()         {}
func (*HostReady) frame()   {}
func (*StartWorker) frame() {}
func (*WorkerReady) frame() {}
func (*Ping) frame()        {}
func (*Pong) frame()        {}
func (*Failure) frame()     {}
func (*Step) frame()        {}
func (*Masks) frame()       {}
func (*StepDone) frame()    {}
func (*Copy) frame()        {}
func (*CopyDone) frame()    {}

// frames has one of each kind.
var frames = []Frame{
	&StartKeeper{}, &Progress{}, &KeeperReady{}, &Pin{}, &HostReady{}, &StartWorker{}, &WorkerReady{},
	&Ping{}, &Pong{}, &Failure{}, &Step{}, &Masks{}, &StepDone{}, &Copy{}, &CopyDone{},
}

func init() {
	for _, f := range frames {
		gob.Register(f)
	}
}

const (
	// headerBytes come before a frame's gob: its length (4) and its count of descriptors (1).
	headerBytes = 5
	// maxFrameBytes bounds the gob.
	maxFrameBytes = 1 << 30
	// maxFiles is the kernel's limit for one message.
	maxFiles = 253
)

// Conn carries frames and descriptors over a Unix stream socket. Any goroutine
// may Send; one at a time may Receive. After an error it is of no further use.
type Conn struct {
	// socket is this end of the pair.
	socket *net.UnixConn

	// sending guards [Conn.out] and [Conn.encoder], and keeps frames whole.
	sending sync.Mutex
	// out is the frame that is being written.
	out bytes.Buffer
	// encoder writes to [Conn.out].
	encoder *gob.Encoder

	// in has the bytes that were read and not yet decoded.
	in bytes.Buffer
	// body is the gob that is being decoded.
	body bytes.Reader
	// decoder reads from [Conn.body].
	decoder *gob.Decoder
	// files are the descriptors that have arrived and wait for their frame.
	files []*os.File
	// chunk is the buffer for one read's data.
	chunk []byte
	// control is the buffer for one read's descriptors.
	control []byte

	// polls is set by [Conn.BusyPoll].
	polls atomic.Bool
	// poller knows when the next frame is due.
	poller busyPoller
}

// Pair returns a Conn and the other end of its socket, for a child to inherit.
func Pair() (*Conn, *os.File, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	theirs := os.NewFile(uintptr(ends[1]), "child socket")
	conn, err := Open(os.NewFile(uintptr(ends[0]), "front socket"))
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn, theirs, nil
}

// Open takes over one end of a socket pair.
func Open(file *os.File) (*Conn, error) {
	opened, err := net.FileConn(file)
	err = errors.Join(err, file.Close())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", file.Name(), err)
	}
	socket, ok := opened.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("%s is not a Unix socket", file.Name()), opened.Close())
	}
	c := &Conn{socket: socket, chunk: make([]byte, 256<<10), control: make([]byte, syscall.CmsgSpace(4*maxFiles))}
	c.encoder = gob.NewEncoder(&c.out)
	c.decoder = gob.NewDecoder(&c.body)
	return c, nil
}

// Send writes one frame. The caller keeps its files; the peer gets duplicates.
func (c *Conn) Send(frame Frame, files ...*os.File) error {
	if len(files) > maxFiles {
		return fmt.Errorf("a frame carries at most %d descriptors, not %d", maxFiles, len(files))
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	c.out.Reset()
	c.out.Write(make([]byte, headerBytes))
	if err := c.encoder.Encode(&frame); err != nil {
		return fmt.Errorf("encode %T: %w", frame, err)
	}
	data := c.out.Bytes()
	binary.LittleEndian.PutUint32(data, uint32(len(data)-headerBytes))
	data[4] = byte(len(files))
	if len(files) > 0 {
		descriptors := make([]int, len(files))
		for i, file := range files {
			descriptors[i] = int(file.Fd())
		}
		written, _, err := c.socket.WriteMsgUnix(data[:headerBytes], syscall.UnixRights(descriptors...), nil)
		if err != nil {
			return err
		}
		data = data[written:]
	}
	_, err := c.socket.Write(data)
	return err
}

// Await returns once the next frame has begun to arrive, or Receive would fail.
func (c *Conn) Await() {
	raw, err := c.socket.SyscallConn()
	if err != nil || c.in.Len() > 0 {
		return
	}
	// With no room for control data, a peek takes in no descriptor.
	_ = raw.Read(func(descriptor uintptr) bool { // Receive meets the same error.
		_, _, err := syscall.Recvfrom(int(descriptor), c.chunk[:1], syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	})
}

// Receive reads one frame. The caller owns the files. It returns io.EOF once
// the peer has gone.
func (c *Conn) Receive() (Frame, []*os.File, error) {
	frame, files, err := c.receive()
	if err != nil {
		// Descriptors arrive ahead of their frame, and may keep a GPU's memory alive.
		for _, file := range c.files {
			_ = file.Close() // Nothing was written through it.
		}
		c.files = nil
	}
	return frame, files, err
}

func (c *Conn) receive() (Frame, []*os.File, error) {
	if c.polls.Load() && c.in.Len() == 0 {
		c.poller.await(c.socket)
	}
	if err := c.fill(headerBytes); err != nil {
		return nil, nil, err
	}
	c.poller.arrived()
	header := c.in.Next(headerBytes)
	size := int(binary.LittleEndian.Uint32(header))
	count := int(header[4])
	if size > maxFrameBytes {
		return nil, nil, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrameBytes)
	}
	if err := c.fill(size); err != nil {
		return nil, nil, err
	}
	if count > len(c.files) {
		return nil, nil, fmt.Errorf("a frame names %d descriptors but %d arrived; raise ulimit -n", count, len(c.files))
	}
	c.body.Reset(c.in.Next(size))
	var frame Frame
	if err := c.decoder.Decode(&frame); err != nil {
		return nil, nil, fmt.Errorf("decode a frame: %w", err)
	}
	if frame == nil {
		return nil, nil, errors.New("decode a frame: it is empty")
	}
	files := c.files[:count:count]
	c.files = c.files[count:]
	return frame, files, nil
}

// fill reads until size bytes are buffered, and keeps descriptors in order.
func (c *Conn) fill(size int) error {
	for c.in.Len() < size {
		read, controlBytes, _, _, err := c.socket.ReadMsgUnix(c.chunk, c.control)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return io.EOF
		}
		if err != nil {
			return err
		}
		c.in.Write(c.chunk[:read])
		if err := c.keepFiles(c.control[:controlBytes]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) keepFiles(control []byte) error {
	parts, err := syscall.ParseSocketControlMessage(control)
	if err != nil {
		return fmt.Errorf("read descriptors: %w", err)
	}
	for i := range parts {
		descriptors, err := syscall.ParseUnixRights(&parts[i])
		if err != nil {
			return fmt.Errorf("read descriptors: %w", err)
		}
		for _, descriptor := range descriptors {
			c.files = append(c.files, os.NewFile(uintptr(descriptor), "shared memory"))
		}
	}
	return nil
}

// Close closes the socket and wakes a blocked Send or Receive.
func (c *Conn) Close() error { return c.socket.Close() }
