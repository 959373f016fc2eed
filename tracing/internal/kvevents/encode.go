package kvevents

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"troupe/messages"
	"troupe/tracing"
)

// The wire has positional arrays of mixed types, hence the slices of any.
type fields = []any

var (
	media = [messages.Tiers]string{messages.Device: "GPU", messages.Host: "CPU"}
	kinds = [messages.MaxGroups]string{messages.Full: "full_attention", messages.Window: "sliding_window"}
)

// encodeBatch returns the payload of one message.
func encodeBatch(now time.Time, changes []change, config config) []byte {
	events := fields{}
	for _, c := range changes {
		// vLLM's offload events always have byte hashes.
		e := encoder{c, config.integerHashes && c.blocks != nil && c.blocks.Tier == messages.Device}
		events = append(events, e.events()...)
	}
	var payload bytes.Buffer
	// The encoder writes a uint64 in full width, which llm-d requires of a hash.
	if err := msgpack.NewEncoder(&payload).Encode(fields{float64(now.UnixMicro()) / 1e6, events, config.engine}); err != nil {
		panic(err) // Only a type that msgpack lacks could cause this.
	}
	return payload.Bytes()
}

type encoder struct {
	change
	// integerHashes is as in [config].
	integerHashes bool
}

func (e encoder) events() fields {
	if e.blocks == nil {
		return fields{fields{"AllBlocksCleared"}}
	}
	blocks := e.blocks.Blocks
	switch {
	case e.blocks.Action != tracing.Publish:
		return fields{fields{"BlockRemoved", e.hashes(blocks), media[e.blocks.Tier], int(e.blocks.Group)}}
	case e.blocks.Tier == messages.Host:
		// A router knows these blocks by hash from their time on the device.
		return fields{e.stored(blocks, nil, []int{}, 0, nil)}
	}
	var events fields
	for len(blocks) > 0 {
		end := 1
		for end < len(blocks) && blocks[end].Content.Parent == blocks[end-1].Content.Hash {
			end++
		}
		events = append(events, e.storedChain(blocks[:end]))
		blocks = blocks[end:]
	}
	return events
}

// storedChain announces blocks of which each is the parent of the next.
func (e encoder) storedChain(blocks []tracing.Block) fields {
	var parent any
	if hash := blocks[0].Content.Parent; hash != (messages.Hash{}) {
		parent = e.hash(hash)
	}
	tokens := make([]int, 0, len(blocks)*messages.BlockTokens)
	var extras []fields
	for i, block := range blocks {
		for _, token := range block.Content.Tokens {
			tokens = append(tokens, int(token))
		}
		if keys := extraKeys(block.Content); keys != nil {
			if extras == nil {
				extras = make([]fields, len(blocks))
			}
			extras[i] = keys
		}
	}
	return e.stored(blocks, parent, tokens, messages.BlockTokens, extras)
}

// stored ends with the group's kind and window, which later versions of vLLM
// added. llm-d ignores a store that has a group and no kind.
func (e encoder) stored(blocks []tracing.Block, parent any, tokens []int, blockTokens int, extras []fields) fields {
	var loraID, loraName, window any
	if e.blocks.Group == messages.Window {
		window = e.windowTokens
	}
	return fields{
		"BlockStored", e.hashes(blocks), parent, tokens, blockTokens, loraID, media[e.blocks.Tier], loraName, extras,
		int(e.blocks.Group), kinds[e.blocks.Group], window,
	}
}

func extraKeys(content *tracing.Content) (keys fields) {
	for _, image := range content.Images {
		keys = append(keys, fields{hex.EncodeToString(image.Hash[:]), image.Offset})
	}
	if content.Salt != "" {
		keys = append(keys, content.Salt)
	}
	return keys
}

func (e encoder) hashes(blocks []tracing.Block) fields {
	hashes := make(fields, len(blocks))
	for i, block := range blocks {
		hashes[i] = e.hash(block.Content.Hash)
	}
	return hashes
}

func (e encoder) hash(hash messages.Hash) any {
	if e.integerHashes {
		return binary.BigEndian.Uint64(hash[len(hash)-8:])
	}
	return hash[:]
}
