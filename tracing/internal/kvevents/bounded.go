package kvevents

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
)

// maxMessageBytes is far above any handshake, subscription or replay request.
const maxMessageBytes = 64 << 10

// ZMTP 3's framing.
const (
	greetingBytes = 64
	moreFlag      = 1
	longFlag      = 2
)

// boundedConn fails a read before it hands on the header of a message that is
// too large. zmq4 allocates whatever a header asks for, and an allocation that
// the system refuses ends the process.
type boundedConn struct {
	net.Conn
	// header is what is still unread of the present frame's header.
	header []byte
	// bodyBytes counts what is still unread of its body.
	bodyBytes int
	// messageBytes counts the message's earlier frames.
	messageBytes int
}

func bound(conn net.Conn) net.Conn { return &boundedConn{Conn: conn, bodyBytes: greetingBytes} }

func (c *boundedConn) Read(data []byte) (int, error) {
	if len(c.header) == 0 && c.bodyBytes == 0 {
		if err := c.readHeader(); err != nil {
			return 0, err
		}
	}
	if len(c.header) > 0 {
		count := copy(data, c.header)
		c.header = c.header[count:]
		return count, nil
	}
	count, err := c.Conn.Read(data[:min(len(data), c.bodyBytes)])
	c.bodyBytes -= count
	return count, err
}

// readHeader reads a byte of flags and then a size of one byte or eight.
func (c *boundedConn) readHeader() error {
	header := make([]byte, 2, 9)
	if _, err := io.ReadFull(c.Conn, header); err != nil {
		return err
	}
	flags := header[0]
	size := uint64(header[1])
	if flags&longFlag != 0 {
		header = header[:cap(header)]
		if _, err := io.ReadFull(c.Conn, header[2:]); err != nil {
			return err
		}
		size = binary.BigEndian.Uint64(header[1:])
	}
	if size > maxMessageBytes || c.messageBytes+len(header)+int(size) > maxMessageBytes {
		return fmt.Errorf("a message is over the limit of %d bytes", maxMessageBytes)
	}
	c.header = header
	c.bodyBytes = int(size)
	c.messageBytes += len(header) + c.bodyBytes
	if flags&moreFlag == 0 {
		c.messageBytes = 0
	}
	return nil
}
