package media

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"image/color"

	"golang.org/x/image/tiff"

	"troupe/http/internal/budget"
)

// The TIFF tags that matter here.
const (
	tagCompression     = 259
	tagPhotometric     = 262
	tagSamplesPerPixel = 277
	tagRowsPerStrip    = 278
	tagPlanar          = 284
	tagTileWidth       = 322
	tagTileLength      = 323
)

// openTIFF reads the first page.
func openTIFF(data []byte) (file, error) {
	config, err := tiff.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return file{}, err
	}
	// The decoder would take the planes for pixels.
	const separatePlanes = 2
	if tagValue(data, tagPlanar) == separatePlanes && tagValue(data, tagSamplesPerPixel) > 1 {
		return file{}, tiff.UnsupportedError("colours in separate planes")
	}
	f := file{width: config.Width, height: config.Height, exif: data, pixelBytes: 4}
	if config.ColorModel == color.RGBA64Model || config.ColorModel == color.NRGBA64Model {
		f.pixelBytes = 8
	}
	// A block may unpack to eight bytes a pixel, in a buffer that grows by doubling.
	const blockPixelBytes = 3 * 8
	f.copiedBytes = len(data) + blockPixelBytes*tiffBlockPixels(data, config)
	f.decode = func(ctx context.Context) (image.Image, error) { return decodeTIFF(ctx, data) }
	return f, nil
}

// decodeTIFF corrects the decoder, which takes a fax's white runs for white even if the
// file says that they are black. Pillow writes such files.
func decodeTIFF(ctx context.Context, data []byte) (image.Image, error) {
	const faxGroup3, faxGroup4, blackIsZero = 3, 4, 1
	decoded, err := tiff.Decode(yieldingReaderAt{yieldingReader{ctx, bytes.NewReader(data)}})
	compression := tagValue(data, tagCompression)
	isFax := compression == faxGroup3 || compression == faxGroup4
	if grey, ok := decoded.(*image.Gray); ok && isFax && tagValue(data, tagPhotometric) == blackIsZero {
		for i := range grey.Pix {
			grey.Pix[i] ^= 0xFF
		}
	}
	return decoded, err
}

// tiffBlockPixels returns the size of a tile or a strip, which are unpacked one at a time.
func tiffBlockPixels(data []byte, config image.Config) int {
	if width := int(tagValue(data, tagTileWidth)); width > 0 {
		// The decoder refuses a tile that is much larger than the image.
		const largestPadding = 1024
		length := cmp.Or(int(tagValue(data, tagTileLength)), config.Height)
		return min(width, config.Width+largestPadding) * min(length, config.Height+largestPadding)
	}
	rows := cmp.Or(int(tagValue(data, tagRowsPerStrip)), config.Height)
	return config.Width * min(rows, config.Height)
}

// yieldingReaderAt spares the TIFF decoder a copy of the file.
type yieldingReaderAt struct{ yieldingReader }

func (r yieldingReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if err := budget.Yield(r.ctx); err != nil {
		return 0, err
	}
	return r.rest.ReadAt(p, offset)
}
