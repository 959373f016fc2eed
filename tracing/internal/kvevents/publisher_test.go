package kvevents

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/vmihailenco/msgpack/v5"

	"troupe/messages"
	"troupe/tracing"
)

// block returns a block whose hash is the number n.
func block(n, parent byte) tracing.Block {
	content := &tracing.Content{Hash: messages.Hash{31: n}, Parent: messages.Hash{31: parent}}
	content.Tokens[0] = int32(n)
	return tracing.Block{Content: content}
}

func moved(action tracing.BlockAction, group messages.Group, tier messages.Tier, blocks ...tracing.Block) *tracing.Blocks {
	return &tracing.Blocks{Action: action, Group: group, Tier: tier, Blocks: blocks}
}

// decode returns a payload's events, one a line, with runs of zeros cut short.
func decode(t *testing.T, payload []byte) string {
	t.Helper()
	var batch []any
	if err := msgpack.Unmarshal(payload, &batch); err != nil || len(batch) != 3 {
		t.Fatalf("the batch is %v: %v", batch, err)
	}
	var lines []string
	for _, event := range batch[1].([]any) {
		lines = append(lines, fmt.Sprint(event))
	}
	return strings.NewReplacer(strings.Repeat(" 0", 15), "…", strings.Repeat("0", 62), "…").Replace(strings.Join(lines, "\n"))
}

func TestEventsHaveVLLMsShape(t *testing.T) {
	first, pictured := block(1, 0), block(2, 1)
	first.Content.Salt = "pepper"
	pictured.Content.Images = []tracing.ImageKey{{Hash: messages.Hash{31: 0xab}, Offset: -3}}
	payload := encodeBatch(time.Now(), []change{
		{},
		{moved(tracing.Publish, messages.Full, messages.Device, first, pictured, block(9, 8)), 64},
		{moved(tracing.Publish, messages.Window, messages.Host, first), 64},
		{moved(tracing.Withdraw, messages.Window, messages.Device, first), 64},
	}, config{integerHashes: true})
	want := `[AllBlocksCleared]
[BlockStored [1 2] <nil> [1… 2…] 16 <nil> GPU <nil> [[pepper] [[…ab -3]]] 0 full_attention <nil>]
[BlockStored [9] 8 [9…] 16 <nil> GPU <nil> <nil> 0 full_attention <nil>]
[BlockStored [[0…… 1]] <nil> [] 0 <nil> CPU <nil> <nil> 1 sliding_window 64]
[BlockRemoved [1] GPU 1]`
	if got := decode(t, payload); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if !bytes.Contains(payload, []byte{0xcf, 0, 0, 0, 0, 0, 0, 0, 9}) {
		t.Error("a small hash is not written in 64 bits")
	}
}

// start returns a publisher whose sockets are in a new working directory.
func start(t *testing.T, more string) *Publisher {
	t.Helper()
	t.Chdir(t.TempDir())
	p, err := Start(`{"enable_kv_cache_events": true, "topic": "kv@pod@mini", "endpoint": "ipc://events",
		"replay_endpoint": "ipc://replay"`+more+`}`, 0, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close(t.Context()) })
	return p
}

// publish makes one batch that stores block n.
func publish(p *Publisher, n byte) {
	end := p.batches.end()
	p.Observe(&tracing.Record{Detail: moved(tracing.Publish, messages.Full, messages.Device, block(n, 0))})
	for p.batches.end() == end {
		time.Sleep(time.Millisecond)
	}
}

func open(t *testing.T, kind func(context.Context, ...zmq4.Option) zmq4.Socket) zmq4.Socket {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	socket := kind(ctx, zmq4.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)))
	t.Cleanup(func() {
		cancel()
		_ = socket.Close()
	})
	return socket
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive(t *testing.T, socket zmq4.Socket) [][]byte {
	t.Helper()
	message, err := socket.Recv()
	must(t, err)
	return message.Frames
}

func TestASilentPeerDoesNotHoldUpASubscriber(t *testing.T) {
	p := start(t, "")
	silent, err := net.Dial("unix", "events")
	must(t, err)
	defer func() { _ = silent.Close() }()
	subscriber := open(t, zmq4.NewSub)
	must(t, subscriber.Dial("ipc://events"))
	must(t, subscriber.SetOption(zmq4.OptionSubscribe, "kv@"))

	publish(p, 7)
	frames := receive(t, subscriber)
	if string(frames[0]) != "kv@pod@mini" || binary.BigEndian.Uint64(frames[1]) != 0 ||
		!strings.HasPrefix(decode(t, frames[2]), "[BlockStored [7]") {
		t.Errorf("got %q", frames)
	}
	p.Observe(&tracing.Record{Epoch: 2, Detail: &tracing.Began{}})
	if got := decode(t, receive(t, subscriber)[2]); got != "[AllBlocksCleared]" {
		t.Errorf("a new epoch sends %s", got)
	}
}

func TestReplayGivesWhatIsKept(t *testing.T) {
	for more, frameCount := range map[string]int{"": 3, `, "replay_topic": true`: 4} {
		t.Run(more, func(t *testing.T) {
			p := start(t, `, "buffer_steps": 2`+more)
			for n := range byte(4) {
				publish(p, n+1)
			}
			dealer := open(t, zmq4.NewDealer)
			must(t, dealer.Dial("ipc://replay"))
			must(t, dealer.SendMulti(zmq4.NewMsgFrom(nil, sequenceFrame(1))))
			for _, want := range []uint64{2, 3, math.MaxUint64} {
				frames := receive(t, dealer)
				if len(frames) != frameCount || binary.BigEndian.Uint64(frames[frameCount-2]) != want ||
					(len(frames[frameCount-1]) == 0) != (want == math.MaxUint64) {
					t.Fatalf("got %q, want batch %d", frames, want)
				}
			}
		})
	}
}

func TestASubscriberThatMissedBatchesIsCleared(t *testing.T) {
	subscriber := open(t, zmq4.NewSub)
	must(t, subscriber.Listen("tcp://127.0.0.1:0"))
	p := start(t, fmt.Sprintf(`, "endpoint": "tcp://%s", "hwm": 1`, subscriber.Addr()))
	for n := range byte(3) {
		publish(p, n+1)
	}
	must(t, subscriber.SetOption(zmq4.OptionSubscribe, ""))
	for i, want := range []string{"[AllBlocksCleared]", "[BlockStored [3]"} {
		frames := receive(t, subscriber)
		if got := decode(t, frames[2]); !strings.HasPrefix(got, want) || binary.BigEndian.Uint64(frames[1]) != uint64(i+1) {
			t.Errorf("batch %x is %s, want %s", frames[1], got, want)
		}
	}
}

func TestAFullQueueBecomesAClear(t *testing.T) {
	p := &Publisher{config: config{MaxQueueSize: 3, integerHashes: true}, batches: newBatchLog(1)}
	for n := range byte(4) {
		p.Observe(&tracing.Record{Detail: moved(tracing.Withdraw, messages.Full, messages.Device, block(n+1, 0))})
	}
	p.flush()
	_, payload, _ := p.batches.next(0, 1)
	if _, dropped := p.Counts(); dropped != 3 || decode(t, payload) != "[AllBlocksCleared]\n[BlockRemoved [4] GPU 0]" {
		t.Errorf("%d were dropped, leaving %s", dropped, decode(t, payload))
	}
}

func TestANewEpochRemovesOnlyTheBlocksThatItLoses(t *testing.T) {
	p := &Publisher{config: config{MaxQueueSize: 10, integerHashes: true}, batches: newBatchLog(1)}
	for _, record := range []tracing.Record{
		{Epoch: 1, Detail: &tracing.Began{Adopts: true}},
		{Epoch: 2, Detail: &tracing.Began{Adopts: true}},
		{Epoch: 2, Detail: moved(tracing.Lose, messages.Window, messages.Device, block(1, 0))},
		{Epoch: 2, Detail: moved(tracing.Adopt, messages.Window, messages.Host, block(1, 0))},
		{Epoch: 2, Detail: moved(tracing.Rerank, messages.Window, messages.Host, block(1, 0))},
		{Epoch: 3, Detail: &tracing.Began{}},
	} {
		p.Observe(&record)
	}
	p.flush()
	_, payload, _ := p.batches.next(0, 1)
	if got := decode(t, payload); got != "[AllBlocksCleared]\n[BlockRemoved [1] GPU 1]\n[AllBlocksCleared]" {
		t.Errorf("got:\n%s", got)
	}
}

func TestAMalformedPeerIsDropped(t *testing.T) {
	start(t, "")
	conn, err := net.Dial("unix", "events")
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write(bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 4))
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(conn); os.IsTimeout(err) {
		t.Error("the connection stayed open")
	}
}

func TestConfigErrorsNameTheFix(t *testing.T) {
	const on = `{"enable_kv_cache_events": true, `
	for text, want := range map[string]string{
		`{"endpont": "x"}`:               `"endpont"; give one JSON object with any of enable_kv_cache_events`,
		`{} {}`:                          "text after",
		`{"publisher": "kafka"}`:         `use "zmq"`,
		`{"hwm": -1}`:                    "whole number",
		on + `"endpoint": "inproc://x"}`: "tcp://*:PORT",
		on + `"replay_endpoint": ":1"}`:  "replay_endpoint",
	} {
		if _, err := Start(text, 0, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
	c, err := parseConfig("\uFEFF" + on + `"publisher": null, "endpoint": null, "hwm": null, "buffer_steps": 1e3}` + "\r\n")
	if err != nil || !c.enabled() || c.Endpoint != "tcp://*:5557" || c.BufferSteps != 1000 || c.HighWaterMark != 100_000 {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzParseConfig(f *testing.F) {
	for _, seed := range []string{"", "null", `{"endpoint":"tcp://[::]:1","hwm":0}`, `{"buffer_steps":"1e99"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseConfig(text)
		if err == nil && min(c.BufferSteps, c.HighWaterMark, c.MaxQueueSize) < 1 {
			t.Errorf("%q gives %+v", text, c)
		}
		if at, err := parseEndpoint(c.Endpoint); err == nil && at.address == "" {
			t.Errorf("%q gives no address", c.Endpoint)
		}
	})
}

// A block with no content makes the encoder panic.
func TestBatchLostToAPanicClearsEveryBlock(t *testing.T) {
	p := start(t, "")
	subscriber := open(t, zmq4.NewSub)
	must(t, subscriber.Dial("ipc://events"))
	must(t, subscriber.SetOption(zmq4.OptionSubscribe, "kv@"))
	p.Observe(&tracing.Record{Detail: moved(tracing.Publish, messages.Full, messages.Device, tracing.Block{})})
	if got := decode(t, receive(t, subscriber)[2]); got != "[AllBlocksCleared]" {
		t.Errorf("got %s", got)
	}
}
