package main

import (
	"os"

	"troupe/messages"
)

// devicePages is the size of every stand-in's pool. There is no host tier.
const devicePages = 1 << 17

// keep is the life of a keeper.
func keep(conn *messages.Conn) error {
	// The front expects a keeper to lend something.
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	err = conn.Send(&messages.KeeperReady{DevicePages: devicePages, Files: 1}, nothing)
	for err == nil {
		var frame messages.Frame
		frame, _, err = conn.Receive()
		if ping, isPing := frame.(*messages.Ping); isPing {
			err = conn.Send(&messages.Pong{Number: ping.Number})
		}
	}
	return err
}
