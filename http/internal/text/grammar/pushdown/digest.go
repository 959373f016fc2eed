package pushdown

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
)

// digest names a frame, a state or a transition by its content. A thing that the
// cache has dropped gets the same name when it is built again.
type digest [2]uint64

func (a digest) compare(b digest) int {
	return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1]))
}

// The first byte of what is hashed keeps the three kinds of digest apart.
const (
	frameDigest byte = iota
	stateDigest
	transitionDigest
)

// digestOfItems names a state or a transition. The items are sorted.
func digestOfItems(kind byte, items []item) digest {
	content := append(make([]byte, 0, 1+itemBytes*len(items)), kind)
	for _, it := range items {
		content = it.appendTo(content)
	}
	return digestOf(content)
}

// digestOfFrame names a frame among those of all machines. The callers are sorted.
func (m *Machine) digestOfFrame(outer []caller) digest {
	content := binary.AppendUvarint([]byte{frameDigest}, m.number)
	for _, c := range outer {
		content = c.resume.appendTo(binary.AppendUvarint(content, uint64(c.rule)))
	}
	return digestOf(content)
}

func (a item) appendTo(content []byte) []byte {
	content = binary.AppendUvarint(content, uint64(a.node))
	content = binary.AppendUvarint(content, uint64(a.count))
	content = binary.LittleEndian.AppendUint64(content, a.origin.id[0])
	return binary.LittleEndian.AppendUint64(content, a.origin.id[1])
}

func digestOf(content []byte) digest {
	sum := sha256.Sum256(content)
	return digest{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}
}
