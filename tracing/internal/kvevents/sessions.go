package kvevents

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zeromq/zmq4"
)

func (p *Publisher) open() error {
	events, err := endpointFor(p.config.Endpoint, p.config.engine)
	if err != nil {
		return fmt.Errorf("endpoint: %w", err)
	}
	if p.config.ReplayEndpoint != "" {
		replay, err := endpointFor(p.config.ReplayEndpoint, p.config.engine)
		if err == nil {
			err = p.sockets.listen(replay, zmq4.Router, func() session { return p.replay })
		}
		if err != nil {
			return fmt.Errorf("replay_endpoint: %w", err)
		}
	}
	if events.binds {
		return p.sockets.listen(events, zmq4.Pub, func() session { return p.publishFrom(p.batches.end()) })
	}
	// A subscriber that we call may have missed anything, and cannot ask. It gets
	// all that is kept, which begins by clearing what it knew.
	p.sockets.dial(events, zmq4.Pub, p.publishFrom(0))
	return nil
}

func (p *Publisher) publishFrom(sequence uint64) session {
	return func(ctx context.Context, peer *zmq4.Conn) { p.publish(ctx, peer, sequence) }
}

// publish sends a subscriber the batches from sequence on, once it has asked for
// our topic.
func (p *Publisher) publish(ctx context.Context, peer *zmq4.Conn, sequence uint64) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var subscriptions atomic.Int64
	for subscriptions.Load() <= 0 {
		if p.readSubscription(peer, &subscriptions) != nil {
			return
		}
	}
	go func() {
		defer cancel()
		for guard(func() error { return p.readSubscription(peer, &subscriptions) }) == nil {
		}
	}()
	p.batches.follow(ctx, sequence, int(p.config.HighWaterMark), func(sequence uint64, payload []byte) error {
		if subscriptions.Load() <= 0 {
			return nil
		}
		if payload == nil {
			payload = encodeBatch(time.Now(), []change{{}}, p.config)
		}
		return peer.SendMsg(zmq4.NewMsgFrom([]byte(p.config.Topic), sequenceFrame(sequence), payload))
	})
}

// readSubscription reads one message, and counts it if it starts (1) or ends (0)
// a subscription to a prefix of our topic.
func (p *Publisher) readSubscription(peer *zmq4.Conn, subscriptions *atomic.Int64) error {
	message, err := peer.RecvMsg()
	if err != nil || message.Type != zmq4.UsrMsg || len(message.Frames) != 1 || len(message.Frames[0]) == 0 {
		return err
	}
	if frame := message.Frames[0]; strings.HasPrefix(p.config.Topic, string(frame[1:])) {
		subscriptions.Add(map[byte]int64{1: 1, 0: -1}[frame[0]])
	}
	return nil
}

// replay answers each request, an empty frame and a sequence number, with the
// batches that are kept from there on and then an end mark.
func (p *Publisher) replay(_ context.Context, peer *zmq4.Conn) {
	for {
		request, err := peer.RecvMsg()
		if err != nil {
			return
		}
		if len(request.Frames) != 2 || len(request.Frames[1]) != 8 {
			continue
		}
		if p.replayFrom(peer, binary.BigEndian.Uint64(request.Frames[1])) != nil {
			return
		}
	}
}

func (p *Publisher) replayFrom(peer *zmq4.Conn, sequence uint64) error {
	send := func(sequence uint64, payload []byte) error {
		if p.config.ReplayTopic {
			return peer.SendMsg(zmq4.NewMsgFrom(nil, []byte(p.config.Topic), sequenceFrame(sequence), payload))
		}
		return peer.SendMsg(zmq4.NewMsgFrom(nil, sequenceFrame(sequence), payload))
	}
	for end := p.batches.end(); sequence < end; sequence++ {
		var payload []byte
		sequence, payload, _ = p.batches.next(sequence, math.MaxInt32)
		if err := send(sequence, payload); err != nil {
			return err
		}
	}
	return send(math.MaxUint64, nil)
}

func sequenceFrame(sequence uint64) []byte { return binary.BigEndian.AppendUint64(nil, sequence) }
