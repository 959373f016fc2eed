package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"slices"

	"golang.org/x/image/webp"
)

// frameHeaderBytes is the size of an animation frame's place, size and timing.
const frameHeaderBytes = 16

// openWebP hands the decoder, which knows no animation, a still image made of
// the first frame.
func openWebP(data []byte) (file, error) {
	config, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return file{}, err
	}
	chunks := riffChunks(data[12:])
	f := file{width: config.Width, height: config.Height, exif: chunks["EXIF"], videoRange: true}
	size := image.Pt(f.width, f.height)
	if frame := chunks["ANMF"]; len(frame) >= frameHeaderBytes {
		f.offset = image.Pt(2*uint24(frame), 2*uint24(frame[3:]))
		size = image.Pt(1+uint24(frame[6:]), 1+uint24(frame[9:]))
		chunks = riffChunks(frame[frameHeaderBytes:])
	}
	if f.offset.X+size.X > f.width || f.offset.Y+size.Y > f.height {
		return file{}, errors.New("its first frame lies outside it")
	}
	f.decode = func(ctx context.Context) (image.Image, error) {
		return webp.Decode(newYieldingReader(ctx, stillWebP(chunks, size)))
	}
	f.copiedBytes = 4 * len(data)
	f.pixelBytes = 2
	if chunks["VP8L"] != nil || chunks["ALPH"] != nil {
		f.pixelBytes = 7 // Lossless pixels take four bytes, and more while a palette is undone.
	}
	return f, nil
}

func uint24(data []byte) int { return int(data[0]) | int(data[1])<<8 | int(data[2])<<16 }

// riffChunks returns the content of the first chunk of each type that is used here.
func riffChunks(data []byte) map[string][]byte {
	chunks := map[string][]byte{"EXIF": nil, "ANMF": nil, "ALPH": nil, "VP8 ": nil, "VP8L": nil}
	for at := 0; at+8 <= len(data); {
		name, length := string(data[at:at+4]), int(binary.LittleEndian.Uint32(data[at+4:]))
		if earlier, wanted := chunks[name]; wanted && earlier == nil {
			chunks[name] = data[at+8 : min(len(data), at+8+length)]
		}
		at += 8 + length + length%2
	}
	return chunks
}

// stillWebP wraps a frame's chunks. The decoder refuses a frame of another size.
func stillWebP(chunks map[string][]byte, size image.Point) []byte {
	const hasAlpha = 1 << 4
	header := make([]byte, 11)
	binary.LittleEndian.PutUint32(header[4:], uint32(size.X-1))
	binary.LittleEndian.PutUint32(header[7:], uint32(size.Y-1))
	var frame []byte
	switch {
	case chunks["VP8L"] != nil:
		frame = riffChunk("VP8L", chunks["VP8L"])
	case chunks["ALPH"] != nil:
		header[0] = hasAlpha
		frame = slices.Concat(riffChunk("ALPH", chunks["ALPH"]), riffChunk("VP8 ", chunks["VP8 "]))
	default:
		frame = riffChunk("VP8 ", chunks["VP8 "])
	}
	return riffChunk("RIFF", slices.Concat([]byte("WEBP"), riffChunk("VP8X", header[:10]), frame))
}

func riffChunk(name string, content []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint32([]byte(name), uint32(len(content))), content, make([]byte, len(content)%2))
}
