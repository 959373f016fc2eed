package runner

import (
	"slices"
	"time"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// imageCache keeps the soft tokens of recent images in a ring of rows.
type imageCache struct {
	rows    ops.Tensor
	next    int
	entries []cachedImage
}

type cachedImage struct {
	hash         messages.Hash
	first, count int
}

func (c *imageCache) find(image messages.Image) (ops.Tensor, bool) {
	for _, entry := range c.entries {
		if entry.hash == image.Hash && entry.count == image.Tokens {
			return c.rows.RowRange(entry.first, entry.count), true
		}
	}
	return ops.Tensor{}, false
}

// claim returns rows for a new image, and drops the images that were there.
func (c *imageCache) claim(image messages.Image) ops.Tensor {
	if c.next+image.Tokens > c.rows.Rows {
		c.next = 0
	}
	claimed := cachedImage{image.Hash, c.next, image.Tokens}
	c.next += image.Tokens
	c.entries = slices.DeleteFunc(c.entries, func(entry cachedImage) bool {
		return entry.first < c.next && claimed.first < entry.first+entry.count
	})
	c.entries = append(c.entries, claimed)
	return c.rows.RowRange(claimed.first, claimed.count)
}

func (c *imageCache) forget() { c.entries = nil }

// placeImages puts each image's soft tokens in x. An image is copied before the
// next is encoded, so the ring may be smaller than a step's images.
func (r *Runner) placeImages(x ops.Tensor, rows []work) error {
	for _, w := range rows {
		for _, image := range w.Images {
			tokens, hit := r.images.find(image)
			if hit {
				w.result.ImageHits++
			} else {
				began := time.Now()
				tokens = r.images.claim(image)
				if err := r.encode(tokens, image); err != nil {
					return err
				}
				w.result.ImageTime += time.Since(began)
			}
			r.pass.Copy(x.RowRange(int(w.sequence.FirstRow)+image.Start-w.Position, image.Tokens), tokens)
		}
	}
	return nil
}

// encode runs the tower and waits for it, so that its time can be told.
func (r *Runner) encode(dst ops.Tensor, image messages.Image) error {
	defer r.pass.Release(r.pass.Mark())
	side := r.model.Info.Vision.PatchPixels
	patches := r.newPatches(image.Width/side, image.Height/side)
	xs, ys := make([]int32, patches.X.Rows), make([]int32, patches.Y.Rows)
	for i := range xs {
		xRow, yRow := r.model.Tower.PlaceRows(i%patches.Width, i/patches.Width)
		xs[i] = int32(xRow)
		ys[i] = int32(yRow)
	}
	r.device.Upload(patches.X.Addr, ops.BytesOf(xs))
	r.device.Upload(patches.Y.Addr, ops.BytesOf(ys))
	levels := pixelLevels(r.model.Tower.BlackLevel)
	if r.pass.Compute == ops.F32 {
		r.device.Upload(patches.Pixels.Addr, ops.BytesOf(cutPatches(image, side, &levels)))
	} else {
		var rounded [256]uint16
		ops.Encode(ops.BytesOf(rounded[:]), levels[:], ops.BF16)
		r.device.Upload(patches.Pixels.Addr, ops.BytesOf(cutPatches(image, side, &rounded)))
	}
	r.model.Tower.Encode(&r.pass, dst, patches)
	return r.device.Download(nil, 0)
}

func (r *Runner) newPatches(width, height int) model.Patches {
	p, count, side := &r.pass, width*height, r.model.Info.Vision.PatchPixels
	return model.Patches{Pixels: p.Activations(count, 3*side*side), X: p.New(count, 1, ops.I32), Y: p.New(count, 1, ops.I32), Width: width}
}

// pixelLevels maps a byte to the range from black to 1.
func pixelLevels(black float32) (levels [256]float32) {
	for i := range levels {
		levels[i] = black + (1-black)*(float32(i)/255)
	}
	return levels
}

// cutPatches returns the image's levels, patch after patch.
func cutPatches[T any](image messages.Image, side int, levels *[256]T) []T {
	patches := make([]T, len(image.Pixels))
	rest := patches
	for top := 0; top < image.Height; top += side {
		for left := 0; left < image.Width; left += side {
			for y := top; y < top+side; y++ {
				for i, value := range image.Pixels[3*(y*image.Width+left):][:3*side] {
					rest[i] = levels[value]
				}
				rest = rest[3*side:]
			}
		}
	}
	return patches
}
