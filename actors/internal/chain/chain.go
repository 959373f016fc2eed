// Package chain hashes blocks. A block's hash covers its parent's, its tokens
// and the images that overlap it, and the first block's covers a [Root]. So equal
// hashes mean equal KV.
package chain

import (
	"crypto/sha256"
	"encoding/binary"
	"sort"

	"troupe/messages"
	"troupe/tracing"
)

// Root is all that shapes a sequence's KV besides its tokens and images.
type Root struct {
	// Model stands for the weights, the number formats and the count of ranks.
	Model messages.Hash
	// Salt is the request's.
	Salt string
}

// Extend appends to contents until it has the hash of every whole block of tokens.
func Extend(contents []*tracing.Content, tokens Tokens, images []messages.Image, root Root) []*tracing.Content {
	for index := len(contents); index < tokens.Len()/messages.BlockTokens; index++ {
		start := index * messages.BlockTokens
		content := &tracing.Content{Tokens: [messages.BlockTokens]int32(tokens.Range(start, start+messages.BlockTokens))}
		before := root.Model
		if index == 0 {
			content.Salt = root.Salt
		} else {
			content.Parent = contents[index-1].Hash
			before = content.Parent
		}
		for _, image := range ImagesFrom(images, start) {
			if image.Start >= start+messages.BlockTokens {
				break
			}
			content.Images = append(content.Images, tracing.ImageKey{Hash: image.Hash, Offset: image.Start - start})
		}
		content.Hash = hash(before, content)
		contents = append(contents, content)
	}
	return contents
}

// hash puts the one field of free length last, so no two contents read alike.
func hash(before messages.Hash, content *tracing.Content) messages.Hash {
	data := append(make([]byte, 0, 192), before[:]...)
	for _, token := range content.Tokens {
		data = binary.LittleEndian.AppendUint32(data, uint32(token))
	}
	data = append(data, byte(len(content.Images)))
	for _, image := range content.Images {
		data = binary.LittleEndian.AppendUint64(append(data, image.Hash[:]...), uint64(image.Offset))
	}
	return sha256.Sum256(append(data, content.Salt...))
}

// ImagesFrom leaves out the images that lie wholly before position. It searches,
// because a prompt may have a thousand and each step asks for each of its choices.
func ImagesFrom(images []messages.Image, position int) []messages.Image {
	return images[sort.Search(len(images), func(i int) bool { return images[i].End() > position }):]
}

// InsideImage reports whether a cut before position would split an image.
func InsideImage(images []messages.Image, position int) (messages.Image, bool) {
	if next := ImagesFrom(images, position); len(next) > 0 && next[0].Start < position {
		return next[0], true
	}
	return messages.Image{}, false
}
