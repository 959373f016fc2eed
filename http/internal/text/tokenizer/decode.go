package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"troupe/http/internal/jsonvalue"
)

const replacement = "\ufffd"

// decoding is how pieces become bytes.
type decoding struct {
	rewrites     []rewriter
	byteFallback bool
	// strip is removed once from the start of a whole text.
	strip string
}

func (d *decoding) read(spec jsonvalue.Value) error {
	if spec.IsNull() {
		return unsupported("decoder", "null")
	}
	return eachStage(spec, "decoders", d.add)
}

func (d *decoding) add(spec jsonvalue.Value) error {
	switch kind := typeOf(spec); kind {
	case "Fuse":
	case "ByteFallback":
		d.byteFallback = true
	case "ByteLevel":
		d.rewrites = append(d.rewrites, unspellBytes)
	case "Replace":
		rewrite, err := readReplacement(spec)
		d.rewrites = append(d.rewrites, rewrite)
		return err
	case "Strip":
		if spec.Get("start").Text() != "1" || spec.Get("stop").Text() != "0" {
			return unsupported("decoder", spec.String())
		}
		d.strip = textOf(spec.Get("content"))
	default:
		return unsupported("decoder", kind)
	}
	return nil
}

func (d *decoding) token(piece string) token {
	if d.byteFallback && len(piece) == len("<0x00>") && strings.HasPrefix(piece, "<0x") && piece[5] == '>' {
		if b, err := strconv.ParseUint(piece[3:5], 16, 8); err == nil {
			return token{piece: piece, bytes: string([]byte{byte(b)}), rawByte: true}
		}
	}
	bytes := piece
	for _, rewrite := range d.rewrites {
		bytes = rewrite(bytes)
	}
	return token{piece: piece, bytes: bytes}
}

// Decode returns the text of a whole sequence, exactly as the reference does:
// one bad byte turns its whole run of byte tokens into U+FFFD. Use a Decoder
// for output that must read the same whole and streamed.
func (t *Tokenizer) Decode(ids []int32, skipSpecial bool) string {
	var text, run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			run = []byte(strings.Repeat(replacement, len(run)))
		}
		text, run = append(text, run...), run[:0]
	}
	for _, id := range ids {
		switch token := t.token(id); {
		case token.piece == "" || token.special && skipSpecial:
		case token.rawByte:
			run = append(run, token.bytes...)
		default:
			endRun()
			text = append(text, token.bytes...)
		}
	}
	endRun()
	whole, partial := t.repair(string(text))
	return strings.TrimPrefix(whole+t.replace(partial), t.decoding.strip)
}

// Decoder turns tokens into text one at a time, holding back the bytes of an
// unfinished character. It is a pure value: Next leaves its receiver unchanged.
// Its text continues a prompt, so a leading space is never stripped.
type Decoder struct {
	tokenizer   *Tokenizer
	skipSpecial bool
	partial     string
}

// NewDecoder returns a decoder that has seen nothing.
func (t *Tokenizer) NewDecoder(skipSpecial bool) Decoder {
	return Decoder{tokenizer: t, skipSpecial: skipSpecial}
}

// Next returns the decoder after id, and the valid UTF-8 that id completed.
func (d Decoder) Next(id int32) (next Decoder, text string) {
	if token := d.tokenizer.token(id); !token.special || !d.skipSpecial {
		text, d.partial = d.tokenizer.repair(d.partial + token.bytes)
	}
	return d, text
}

// Flush returns U+FFFD for a character that the output ended inside, or "".
func (d Decoder) Flush() string { return d.tokenizer.replace(d.partial) }

// repair replaces what can never be UTF-8, and sets aside an unfinished last
// character.
func (t *Tokenizer) repair(bytes string) (text, partial string) {
	if utf8.ValidString(bytes) {
		return bytes, ""
	}
	var repaired strings.Builder
	for utf8.FullRuneInString(bytes) {
		r, size := utf8.DecodeRuneInString(bytes)
		if r != utf8.RuneError || size > 1 {
			repaired.WriteRune(r)
		} else {
			for size < len(bytes) && !utf8.FullRuneInString(bytes[:size+1]) {
				size++
			}
			repaired.WriteString(t.replace(bytes[:size]))
		}
		bytes = bytes[size:]
	}
	return repaired.String(), bytes
}

// replace stands in for one broken character. Byte fallback marks each byte.
func (t *Tokenizer) replace(broken string) string {
	if t.decoding.byteFallback {
		return strings.Repeat(replacement, len(broken))
	}
	return strings.Repeat(replacement, min(len(broken), 1))
}
