package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"iter"
	"slices"
	"sync"
)

// The JPEG markers that matter here.
const (
	markerBaseline     = 0xC0
	markerProgressive  = 0xC2
	markerHuffman      = 0xC4
	markerRestart      = 0xD0 // The first of eight.
	markerStart        = 0xD8
	markerEnd          = 0xD9
	markerScan         = 0xDA
	markerQuantization = 0xDB
	markerInterval     = 0xDD
	markerEXIF         = 0xE1
)

// maxScans is far above the ten or so of a progressive JPEG. Each scan costs a
// pass over the whole image, however few bytes it has.
const maxScans = 100

// componentCountAt is where a frame header has its number of components.
const componentCountAt = 9

// errSubsampledCMYK reports a file that image/jpeg does not read: it wants black to
// have as many samples as cyan.
var errSubsampledCMYK = errors.New("a CMYK JPEG with this subsampling is not supported; save it as RGB, or without subsampling")

func openJPEG(data []byte) (file, error) {
	var exif, frame []byte
	var counts [256]int
	for marker, segment := range jpegSegments(data) {
		counts[marker]++
		if marker >= markerBaseline && marker <= markerProgressive && frame == nil {
			frame = segment
		}
		if marker == markerEXIF && exif == nil && bytes.HasPrefix(segment[4:], []byte(exifPrefix)) {
			exif = segment[4:]
		}
	}
	if counts[markerScan] > maxScans {
		return file{}, fmt.Errorf("it has over %d scans", maxScans)
	}
	if counts[markerHuffman] == 0 {
		data = slices.Concat(data[:2], standardTables(), data[2:])
	}
	if counts[markerEnd] == 0 {
		data = slices.Concat(data, []byte{0xFF, markerEnd})
	}
	f, err := openWith(data, jpegPixelBytes(frame, counts[markerProgressive] > 0), jpeg.DecodeConfig, jpeg.Decode)
	if _, unsupported := errors.AsType[jpeg.UnsupportedError](err); unsupported && len(frame) > componentCountAt && frame[componentCountAt] == 4 {
		return f, errSubsampledCMYK
	}
	f.exif = exif
	f.copiedBytes = len(data)
	if counts[markerProgressive] > 0 && counts[markerInterval] > 0 {
		f.decode = func(ctx context.Context) (image.Image, error) { return decodeRestarting(ctx, data) }
		// It decodes a grey progressive image as well, from parts of the file.
		f.pixelBytes += 5
		f.copiedBytes *= 4
	}
	return f, err
}

// jpegPixelBytes reads the components of a frame header. Each has an id, its
// sampling across and down, and a table.
func jpegPixelBytes(frame []byte, progressive bool) float64 {
	const componentBytes = 3
	if len(frame) <= componentCountAt {
		return 0
	}
	count := int(frame[componentCountAt])
	samples, mostSamples := 0, 1
	for at := componentCountAt + 2; at < min(len(frame), componentCountAt+count*componentBytes); at += componentBytes {
		own := int(frame[at]>>4) * int(frame[at]&0x0F)
		samples += own
		mostSamples = max(mostSamples, own)
	}
	pixelBytes := float64(samples) / float64(mostSamples)
	if progressive {
		pixelBytes *= 5 // Every coefficient is kept, in four bytes.
	}
	// CMYK and RGB, which is not subsampled, are converted into a second image.
	if count == 4 || count == 3 && samples == 3*mostSamples {
		pixelBytes += 4
	}
	return pixelBytes
}

// jpegSegments yields each marker with its bytes up to the next, which for a scan
// include the coded blocks. It stops at the end of the first image: phones
// append depth maps and videos.
func jpegSegments(data []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for start := nextMarker(data, 0); start < len(data); {
			if data[start+1] == markerEnd {
				yield(markerEnd, data[start:start+2])
				return
			}
			if start+4 > len(data) {
				return
			}
			end := nextMarker(data, start+max(4, 2+int(binary.BigEndian.Uint16(data[start+2:]))))
			if !yield(data[start+1], data[start:end]) {
				return
			}
			start = end
		}
	}
}

// nextMarker finds a marker that begins a segment or ends the image, or else
// returns len(data).
func nextMarker(data []byte, from int) int {
	for at := from; at+1 < len(data); at++ {
		if next := data[at+1]; data[at] == 0xFF && next != 0 && next != 0xFF && (next < markerRestart || next > markerStart) {
			return at
		}
	}
	return len(data)
}

// standardTables returns the Huffman tables that webcams leave out of their
// frames. Go's encoder writes the same ones.
var standardTables = sync.OnceValue(func() (tables []byte) {
	var sample bytes.Buffer
	_ = jpeg.Encode(&sample, image.NewRGBA(image.Rect(0, 0, 1, 1)), nil) // Writing to a buffer cannot fail.
	for marker, segment := range jpegSegments(sample.Bytes()) {
		if marker == markerHuffman {
			tables = append(tables, segment...)
		}
	}
	return tables
})
