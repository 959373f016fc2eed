package media

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"image/color"
	"image/draw"

	"troupe/http/internal/budget"
)

// channels is the number of bytes in a pixel of a picture.
const channels = 3

// picture is upright, opaque RGB.
type picture struct {
	width, height int
	pixels        []byte
}

// source is a picture that is read a band of rows at a time, since all of a large
// one would take nearly as much memory again as its decoded frame.
type source interface {
	size() (width, height int)
	// bandRows is how many rows to ask for at once.
	bandRows() int
	// band returns the rows from top up to bottom.
	band(ctx context.Context, top, bottom int) (picture, error)
}

// canvas is a file's first frame, turned upright and laid on white.
type canvas struct {
	// width and height are the upright size.
	width, height int
	// The stored pixel (x, y) belongs at byte origin + x*across + y*down.
	origin, across, down int
	// transposed means that a stored row is an upright column.
	transposed bool

	// bounds are the frame's, which lies at offset. readRow converts one of its rows.
	bounds  image.Rectangle
	offset  image.Point
	readRow func(row []color.NRGBA, y int)
}

// canvas returns the file's canvas, with no frame yet.
func (f file) canvas() *canvas {
	o := orientationOf(f.exif)
	c := &canvas{width: f.width, height: f.height, across: channels, down: channels * f.width, offset: f.offset}
	if o.transpose {
		c.transposed = true
		c.width, c.height = f.height, f.width
		c.across = channels * c.width
		c.down = channels
	}
	if o.mirrorX {
		c.origin += (f.width - 1) * c.across
		c.across = -c.across
	}
	if o.mirrorY {
		c.origin += (f.height - 1) * c.down
		c.down = -c.down
	}
	return c
}

// upright decodes the file.
func (f file) upright(ctx context.Context) (*canvas, error) {
	frame, err := f.decode(ctx)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), f.unreadable(err))
	}
	c := f.canvas()
	c.bounds = frame.Bounds()
	c.readRow = rowReader(frame, f.videoRange)
	return c, nil
}

func (c *canvas) size() (width, height int) { return c.width, c.height }

// bandRows is larger for a transposed frame, all of which is read for each band.
func (c *canvas) bandRows() int {
	bandBytes := 256 << 10
	if c.transposed {
		bandBytes = max(20<<20, channels*c.width*c.height/4+channels*c.width)
	}
	return min(c.height, max(1, bandBytes/(channels*c.width)))
}

func (c *canvas) band(ctx context.Context, top, bottom int) (picture, error) {
	p := picture{c.width, bottom - top, bytes.Repeat([]byte{0xFF}, channels*c.width*(bottom-top))}
	inBand := func(at int) bool { return at >= 0 && at < len(p.pixels) }
	row := make([]color.NRGBA, c.bounds.Dx())
	for y := c.bounds.Min.Y; y < c.bounds.Max.Y; y++ {
		at := c.origin + (y+c.offset.Y)*c.down + (c.bounds.Min.X+c.offset.X)*c.across - top*channels*c.width
		if !c.transposed && !inBand(at) {
			continue
		}
		if err := budget.Yield(ctx); err != nil {
			return picture{}, err
		}
		c.readRow(row, y)
		for _, colour := range row {
			if inBand(at) {
				pixel := p.pixels[at : at+channels]
				pixel[0] = onWhite(colour.R, colour.A)
				pixel[1] = onWhite(colour.G, colour.A)
				pixel[2] = onWhite(colour.B, colour.A)
			}
			at += c.across
		}
	}
	return p, nil
}

func onWhite(value, alpha uint8) uint8 {
	if alpha == 0xFF {
		return value
	}
	return uint8((uint(value)*uint(alpha) + 0xFF*uint(0xFF-alpha) + 0x7F) / 0xFF)
}

// rowReader returns a function that converts one row of m.
func rowReader(m image.Image, videoRange bool) func(row []color.NRGBA, y int) {
	switch m := m.(type) {
	case *image.YCbCr:
		return newYCbCrReader(m, videoRange).read
	case *image.NYCbCrA:
		opaque := newYCbCrReader(&m.YCbCr, videoRange)
		return func(row []color.NRGBA, y int) {
			opaque.read(row, y)
			for x := range row {
				row[x].A = m.A[y*m.AStride+x]
			}
		}
	case *image.NRGBA:
		return func(row []color.NRGBA, y int) { unpack(row, m.Pix[y*m.Stride:], 1) }
	case *image.NRGBA64:
		return func(row []color.NRGBA, y int) { unpack(row, m.Pix[y*m.Stride:], 2) }
	case *image.Paletted:
		var palette [256]color.NRGBA
		for i, c := range m.Palette {
			palette[i] = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		return func(row []color.NRGBA, y int) {
			for x, index := range m.Pix[m.PixOffset(m.Rect.Min.X, y):][:len(row)] {
				row[x] = palette[index]
			}
		}
	}
	// What the decoders return besides is grey, CMYK, or RGB with premultiplied alpha.
	line := image.NewRGBA(image.Rect(0, 0, m.Bounds().Dx(), 1))
	return func(row []color.NRGBA, y int) {
		draw.Draw(line, line.Rect, image.White, image.Point{}, draw.Src)
		draw.Draw(line, line.Rect, m, image.Pt(0, y), draw.Over)
		unpack(row, line.Pix, 1)
	}
}

// unpack reads pixels of four channels, keeping the high byte of each.
func unpack(row []color.NRGBA, data []byte, channelBytes int) {
	for x := range row {
		pixel := data[4*channelBytes*x:]
		row[x] = color.NRGBA{R: pixel[0], G: pixel[channelBytes], B: pixel[2*channelBytes], A: pixel[3*channelBytes]}
	}
}
