package media

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"io"
	"strings"

	"github.com/jsummers/gobmp"
	"golang.org/x/image/tiff"

	"troupe/http/internal/budget"
	"troupe/messages"
)

// file is an image whose headers have been read.
type file struct {
	format        string
	width, height int
	// exif is the file's EXIF block, if it has one.
	exif []byte
	// decode returns the first frame, which lies at offset on the canvas.
	decode func(context.Context) (image.Image, error)
	offset image.Point
	// pixelBytes is the most that decoding takes for each pixel, and copiedBytes
	// what it takes for copies of the file.
	pixelBytes  float64
	copiedBytes int
	// videoRange says that YCbCr values span 16 to 235, not 0 to 255.
	videoRange bool
}

// formats are known by their first bytes.
var formats = []struct {
	name, magic string
	open        func(data []byte) (file, error)
}{
	{"PNG", "\x89PNG", openPNG},
	{"JPEG", "\xFF\xD8", openJPEG},
	{"WebP", "RIFF", openWebP},
	{"GIF", "GIF8", func(data []byte) (file, error) { return openWith(data, 2, gif.DecodeConfig, gif.Decode) }},
	{"BMP", "BM", func(data []byte) (file, error) { return openWith(data, 4, gobmp.DecodeConfig, decodeBMP) }},
	{"TIFF", "II*\x00", openTIFF},
	{"TIFF", "MM\x00*", openTIFF},
}

// inspect reads an image's headers and checks its size.
func inspect(data []byte) (file, error) {
	for _, format := range formats {
		if !bytes.HasPrefix(data, []byte(format.magic)) {
			continue
		}
		f, err := format.open(data)
		f.format = format.name
		switch {
		case errors.Is(err, errSubsampledCMYK):
			return f, err
		case err != nil:
			return f, f.unreadable(err)
		case f.width <= 0 || f.height <= 0:
			return f, f.unreadable(errors.New("it has no pixels"))
		case max(f.width, f.height) > maxSide || f.width*f.height > maxPixels:
			return f, fmt.Errorf("the image is %d x %d pixels, over the limit of %d in all and %d a side; shrink it",
				f.width, f.height, maxPixels, maxSide)
		}
		return f, nil
	}
	return file{}, fmt.Errorf("%s; send a PNG, JPEG, WebP, GIF, BMP or TIFF", describe(data))
}

// describe names the files that are most often sent by mistake.
func describe(data []byte) string {
	// A container has the type of its first box at byte 4, and then its brand.
	switch start := string(data[:min(len(data), 12)]); {
	case start == "":
		return "the image is empty"
	case strings.Index(start, "ftypavi") == 4:
		// github.com/gen2brain/avif runs libavif as WebAssembly, which Go cannot interrupt.
		// A garbage collection would stop every stream until the image was decoded.
		return "AVIF images are not supported"
	case strings.Index(start, "ftyphei") == 4:
		return "HEIC images are not supported"
	case strings.Index(start, "ftyp") == 4:
		return "HEIF, AVIF and video files are not supported"
	case start[0] == '<':
		return "the data is HTML or SVG, not a bitmap"
	}
	return "the data is not an image in a supported format"
}

func (f file) unreadable(cause error) error {
	if _, unsupported := errors.AsType[tiff.UnsupportedError](cause); unsupported {
		return fmt.Errorf("this kind of TIFF is not supported (%w); save it as PNG or JPEG", cause)
	}
	return fmt.Errorf("the %s image cannot be read (%w); check that it is whole, or save it again", f.format, cause)
}

// workBytes returns the most memory that decoding and resizing take.
func (f file) workBytes(vision messages.Vision, softTokens int) int {
	const blockPixels, decoderBytes = 32, 1 << 20
	frameBytes := int(f.pixelBytes * float64((f.width+blockPixels)*(f.height+blockPixels)))
	canvas := f.canvas()
	return decoderBytes + f.copiedBytes + frameBytes + canvas.bandRows()*canvas.width*channels + resizeBytes(canvas.width, canvas.height, vision, softTokens)
}

// yieldingReader lets a decoder, which knows no context, give way and stop.
type yieldingReader struct {
	ctx  context.Context
	rest *bytes.Reader
}

func newYieldingReader(ctx context.Context, data []byte) io.Reader {
	return yieldingReader{ctx, bytes.NewReader(data)}
}

func (r yieldingReader) Read(p []byte) (int, error) {
	// This much of a PNG can inflate to half a megabyte.
	const stretchBytes = 512
	if err := budget.Yield(r.ctx); err != nil {
		return 0, err
	}
	return r.rest.Read(p[:min(len(p), stretchBytes)])
}

func openWith(data []byte, pixelBytes float64, configure func(io.Reader) (image.Config, error), decode func(io.Reader) (image.Image, error)) (file, error) {
	config, err := configure(bytes.NewReader(data))
	return file{
		width: config.Width, height: config.Height, pixelBytes: pixelBytes,
		decode: func(ctx context.Context) (image.Image, error) { return decode(newYieldingReader(ctx, data)) },
	}, err
}

// pngPixelBytes reads the header. Grey counts as colour, which it becomes if the
// file has a transparent shade.
func pngPixelBytes(data []byte) float64 {
	const depthAt, colourAt, interlaceAt, paletted = 24, 25, 28, 3
	if len(data) <= interlaceAt {
		return 0
	}
	pixelBytes := 4.0
	switch {
	case data[colourAt] == paletted:
		pixelBytes = 1
	case data[depthAt] == 16:
		pixelBytes = 8
	}
	if data[interlaceAt] != 0 {
		return 2 * pixelBytes // The passes together are a second image.
	}
	return pixelBytes
}

func openPNG(data []byte) (file, error) {
	f, err := openWith(data, pngPixelBytes(data), png.DecodeConfig, png.Decode)
	// After the signature, a chunk is its length, type, content and checksum.
	for at := 8; at+12 <= len(data); {
		length := int(binary.BigEndian.Uint32(data[at:]))
		if string(data[at+4:at+8]) == "eXIf" {
			f.exif = data[at+8 : min(len(data), at+8+length)]
		}
		at += 12 + length
	}
	return f, err
}

// decodeBMP takes an image with no opaque pixel at all as opaque: screenshot
// tools declare an alpha channel and leave it zero.
func decodeBMP(reader io.Reader) (image.Image, error) {
	decoded, err := gobmp.Decode(reader)
	if direct, ok := decoded.(*image.NRGBA); ok && invisible(direct) {
		for i := 3; i < len(direct.Pix); i += 4 {
			direct.Pix[i] = 0xFF
		}
	}
	return decoded, err
}

func invisible(m *image.NRGBA) bool {
	for i := 3; i < len(m.Pix); i += 4 {
		if m.Pix[i] != 0 {
			return false
		}
	}
	return true
}
