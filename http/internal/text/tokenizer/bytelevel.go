package tokenizer

import "strings"

// A byte-level vocabulary spells each byte as a visible character: itself if it
// is one, and otherwise the next unused code point from U+0100.
var byteCharacters, characterBytes = byteAlphabet()

func byteAlphabet() (characters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	spare := rune(0x100)
	for b := range rune(256) {
		characters[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			characters[b] = spare
			spare++
		}
		bytes[characters[b]] = byte(b)
	}
	return characters, bytes
}

func spellBytes(text string) string {
	var spelled strings.Builder
	spelled.Grow(len(text) + 1)
	for i := range len(text) {
		spelled.WriteRune(byteCharacters[text[i]])
	}
	return spelled.String()
}

// unspellBytes undoes spellBytes. A piece outside the alphabet stands for itself.
func unspellBytes(piece string) string {
	bytes := make([]byte, 0, len(piece))
	for _, r := range piece {
		b, ok := characterBytes[r]
		if !ok {
			return piece
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}
