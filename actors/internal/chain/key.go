package chain

import (
	"encoding/binary"

	"troupe/tracing"
)

// Key is the first bytes of a block's hash, by which it is filed. A map with such
// keys is several times faster to fill. Two hashes may share a key, so whoever
// finds a block by its key must compare the whole hash.
type Key uint64

// KeyOf returns the key of some content.
func KeyOf(content *tracing.Content) Key { return Key(binary.LittleEndian.Uint64(content.Hash[:])) }
