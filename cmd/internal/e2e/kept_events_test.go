package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/go-zeromq/zmq4"
	"github.com/vmihailenco/msgpack/v5"
)

// routedBlock is a block as a router knows it.
type routedBlock struct {
	// hash is the block's, in hexadecimal.
	hash string
	// medium is "GPU" or "CPU".
	medium string
	// group is the number of its kind of KV.
	group string
}

// router follows a server's KV events.
type router struct {
	// mutex guards the fields below.
	mutex sync.Mutex
	// blocks are those that the server is believed to have.
	blocks map[routedBlock]bool
	// salts has the salt of each first block that was announced.
	salts map[string]bool
	// surprises describes each event that cleared all blocks or announced a known one.
	surprises []string
}

// startRouted starts a server for faults, and a subscriber to its KV events.
func startRouted(t *testing.T, flags ...string) (*server, *router) {
	// A test's own folder has too long a name for a socket.
	folder, err := os.MkdirTemp("", "events")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(folder)) })
	endpoint := "ipc://" + filepath.Join(folder, "events")
	s := startForFaults(t, append(flags, fmt.Sprintf(`--kv-events-config={"enable_kv_cache_events":true,"endpoint":%q}`, endpoint))...)

	ctx, cancel := context.WithCancel(t.Context())
	socket := zmq4.NewSub(ctx, zmq4.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)))
	must(t, socket.Dial(endpoint))
	must(t, socket.SetOption(zmq4.OptionSubscribe, ""))
	r := &router{blocks: map[routedBlock]bool{}, salts: map[string]bool{}}
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := socket.Recv(); err == nil; message, err = socket.Recv() {
			r.apply(t, message.Frames[2])
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = socket.Close() // It was only read.
		reader.Wait()
	})
	// A subscriber hears only what follows its subscription.
	s.await("the subscriber hears an event", func() bool {
		s.chat(unrelated())
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return len(r.salts) > 0
	})
	return s, r
}

// apply takes one batch, whose events are arrays of mixed types.
func (r *router) apply(t *testing.T, payload []byte) {
	const (
		hashesAt                              = 1
		removedMediumAt, removedGroupAt       = 2, 3
		storedMediumAt, keysAt, storedGroupAt = 6, 8, 9
	)
	var batch struct {
		Seconds float64
		Events  [][]any
		Rank    int
	}
	if err := msgpack.Unmarshal(payload, &batch); err != nil {
		t.Errorf("a batch of KV events: %v", err)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, event := range batch.Events {
		switch event[0] {
		case "AllBlocksCleared":
			clear(r.blocks)
			r.surprises = append(r.surprises, "all blocks were cleared")
		case "BlockRemoved":
			for _, block := range routedBlocks(event[hashesAt], event[removedMediumAt], event[removedGroupAt]) {
				delete(r.blocks, block)
			}
		case "BlockStored":
			for _, block := range routedBlocks(event[hashesAt], event[storedMediumAt], event[storedGroupAt]) {
				if r.blocks[block] {
					r.surprises = append(r.surprises, fmt.Sprintf("%v was announced again", block))
				}
				r.blocks[block] = true
			}
			if keys, ok := event[keysAt].([]any); ok {
				r.salts[keys[0].([]any)[0].(string)] = true
			}
		}
	}
}

func routedBlocks(hashes, medium, group any) (blocks []routedBlock) {
	for _, hash := range hashes.([]any) {
		blocks = append(blocks, routedBlock{fmt.Sprintf("%x", hash), fmt.Sprint(medium), fmt.Sprint(group)})
	}
	return blocks
}

// view returns what the router believes once it has heard of all that has happened,
// and the surprises since the last view.
func (r *router) view(s *server) (blocks map[routedBlock]bool, surprises []string) {
	s.t.Helper()
	s.waitIdle()
	salt := fmt.Sprint(rand.Uint64())
	s.chat(unrelated().with(body{"cache_salt": salt}))
	s.await("the router hears of a new block", func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if !r.salts[salt] {
			return false
		}
		blocks = maps.Clone(r.blocks)
		surprises = r.surprises
		r.surprises = nil
		return true
	})
	s.waitIdle()
	return blocks, surprises
}

// Both tiers have room for everything, so nothing is evicted.
func TestRoutersHearOnlyOfTheBlocksThatAreLost(t *testing.T) {
	s, r := startRouted(t, devicePages(400), hostPages(400))
	for seed, fault := range cacheFaults {
		s.chat(recall(notes(seed, 200)))
		before, _ := r.view(s)
		s.suffer(fault)
		after, surprises := r.view(s)
		if len(surprises) > 0 {
			t.Errorf("after %s, %s", fault.name, surprises[0])
		}
		for _, medium := range []string{"GPU", "CPU"} {
			known := slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(b routedBlock) bool { return b.medium != medium })
			kept := slices.DeleteFunc(slices.Clone(known), func(b routedBlock) bool { return !after[b] })
			want := len(known)
			if medium == "GPU" && !fault.keepsDevice {
				want = 0
			}
			if len(known) == 0 || len(kept) != want {
				t.Errorf("after %s the router believes in %d of %d blocks on the %s, want %d", fault.name, len(kept), len(known), medium, want)
			}
		}
	}
}
