"""Writes references.json.gz: image files with Pillow's pixels, and torchvision's resizes.

Needs Pillow, torchvision and transformers.
"""

import base64
import gzip
import hashlib
import io
import json
import struct
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import resize
from transformers.models.gemma4.image_processing_gemma4 import (
    get_aspect_ratio_preserving_size,
)

WIDTH, HEIGHT = 37, 21
LOSSY = 3


def scene() -> Image.Image:
    """Gradients in every channel, and a hard coloured edge."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    planes = [x * 7, y * 12, 255 - x * 3 - y * 5, np.minimum(255, x * 9)]
    image = Image.fromarray(np.stack(planes, -1).astype(np.uint8))
    ImageDraw.Draw(image).rectangle((5, 3, 14, 9), fill=(255, 0, 0, 255))
    return image


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def exif(orientation: int, endian: str) -> bytes:
    block = Image.Exif()
    block.endian = endian
    block[0x10F], block[0x112] = "camera", orientation
    return block.tobytes()


def upright(data: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    canvas = Image.new("RGB", image.size, "white")
    canvas.paste(image, mask=image.getchannel("A"))
    return canvas


def bmp(bits: int, compression: int, size: int, tail: bytes, pixels: bytes) -> bytes:
    """A top-down BMP with a header of the given size, and masks at its byte 40."""
    info = struct.pack("<IiiHHI20x", size, WIDTH, -HEIGHT, 1, bits, compression)
    info = (info + tail).ljust(size, b"\0")
    start = 14 + len(info)
    return b"BM" + struct.pack("<III", start + len(pixels), 0, start) + info + pixels


def without_huffman_tables(data: bytes) -> bytes:
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def premultiplied(image: Image.Image) -> bytes:
    """A TIFF whose ExtraSamples tag says that its alpha is associated."""
    data = saved(Image.frombytes("RGBA", image.size, image.convert("RGBa").tobytes()), "TIFF")
    return data.replace(struct.pack("<HHIH", 338, 3, 1, 2), struct.pack("<HHIH", 338, 3, 1, 1))


def files() -> list[tuple[str, bytes, int, Image.Image | None]]:
    """Each file's name, bytes, tolerance, and pixels where Pillow's are not wanted."""
    rgba = scene()
    rgb, grey = rgba.convert("RGB"), rgba.convert("L")
    later = {"save_all": True, "append_images": [ImageOps.flip(rgba)]}
    inset = Image.new("RGBA", rgba.size)
    inset.paste(rgba.crop((4, 2, 30, 16)), (6, 4))
    jpeg, bgrx = saved(rgb, "JPEG"), rgb.tobytes("raw", "BGRX")
    masks = struct.pack("<IIII", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    big_endian = Image.frombytes("I;16B", deep.size, deep.tobytes())
    exact = {
        "png": saved(rgb, "PNG"),
        "png alpha": saved(rgba, "PNG"),
        "png grey alpha": saved(rgba.convert("LA"), "PNG"),
        "png palette alpha": saved(rgba.quantize(16), "PNG"),
        "png one bit": saved(rgb.convert("1"), "PNG"),
        "png colour key": saved(rgb, "PNG", transparency=(255, 0, 0)),
        "png animated": saved(rgba, "PNG", **later),
        "webp lossless": saved(rgba, "WEBP", lossless=True, exif=exif(8, "<")),
        "webp animated inset": saved(inset, "WEBP", lossless=True, **later),
        "gif animated": saved(inset, "GIF", **later),
        "bmp": saved(rgb, "BMP"),
        "bmp palette": saved(rgb.quantize(16), "BMP"),
        "bmp masks": bmp(32, 3, 40, masks[:12], bgrx),
        "tiff": saved(rgb, "TIFF"),
        "tiff alpha": saved(rgba, "TIFF", compression="tiff_lzw"),
        "tiff grey": saved(grey, "TIFF", compression="packbits"),
        "tiff palette": saved(rgb.quantize(16), "TIFF", compression="tiff_adobe_deflate"),
        "tiff fax": saved(rgb.convert("1"), "TIFF", compression="group4"),
        "tiff fax, white is zero": saved(
            rgb.convert("1"), "TIFF", compression="group4", tiffinfo={262: 0}
        ),
        "tiff predictor": saved(rgb, "TIFF", compression="tiff_lzw", tiffinfo={317: 2}),
        "tiff strips": saved(rgb, "TIFF", compression="tiff_lzw", strip_size=300),
        "tiff pages": saved(rgba, "TIFF", **later),
    }
    for turn in range(1, 9):
        exact[f"png turned {turn}"] = saved(grey, "PNG", exif=exif(turn, "<>"[turn % 2]))
    lossy = {
        "jpeg 420": jpeg,
        "jpeg 422": saved(rgb, "JPEG", subsampling=1),
        "jpeg 444": saved(rgb, "JPEG", subsampling=0),
        "jpeg progressive": saved(rgb, "JPEG", progressive=True),
        "jpeg restarts": saved(rgb, "JPEG", restart_marker_blocks=1),
        "jpeg progressive, restarts by row": saved(
            rgb, "JPEG", progressive=True, restart_marker_rows=1
        ),
        "jpeg progressive, restarts by block": saved(
            rgb, "JPEG", progressive=True, restart_marker_blocks=3, quality=100
        ),
        "jpeg progressive, restarts, grey": saved(
            grey, "JPEG", progressive=True, restart_marker_rows=1
        ),
        "jpeg grey": saved(grey, "JPEG"),
        "jpeg cmyk": saved(rgb.convert("CMYK"), "JPEG"),
        "jpeg turned": saved(rgb, "JPEG", exif=exif(6, ">")),
        "jpeg with a second image": jpeg + saved(grey, "JPEG", exif=exif(3, "<")),
        "jpeg webcam": without_huffman_tables(jpeg),
        "webp": saved(rgb, "WEBP"),
        "webp alpha": saved(rgba, "WEBP"),
        "webp animated": saved(rgba, "WEBP", **later),
    }
    return [
        *((name, data, 0, None) for name, data in exact.items()),
        *((name, data, LOSSY, None) for name, data in lossy.items()),
        ("jpeg with no end", jpeg[:-2], LOSSY, upright(jpeg)),
        ("png 16 bits", saved(deep, "PNG"), 0, grey.convert("RGB")),
        ("tiff turned", saved(rgb, "TIFF", tiffinfo={0x112: 6}), 0, rgb.rotate(-90, expand=True)),
        ("tiff big-endian", saved(big_endian, "TIFF"), 0, grey.convert("RGB")),
        ("tiff premultiplied", premultiplied(rgba), 2, upright(saved(rgba, "PNG"))),
        ("bmp unused alpha", bmp(32, 3, 124, masks, bgrx), 0, rgb),
    ]


def decoded(name: str, data: bytes, tolerance: int, image: Image.Image | None) -> dict[str, object]:
    image = image or upright(data)
    return {
        "Name": name,
        "File": base64.b64encode(data).decode(),
        "Width": image.width,
        "Pixels": base64.b64encode(image.tobytes()).decode(),
        "Tolerance": tolerance,
    }


def resized(width: int, height: int, budget: int) -> dict[str, object]:
    """Resizes the same noise as the Go test makes."""
    index = np.arange(width * height * 3, dtype=np.uint32)
    noise = ((index * index * np.uint32(2654435761)) >> 24).astype(np.uint8)
    image = torch.from_numpy(noise.reshape(height, width, 3)).permute(2, 0, 1)
    size = get_aspect_ratio_preserving_size(height, width, 16, 9 * budget, 3)
    out = resize(image.contiguous(), list(size), InterpolationMode.BICUBIC, antialias=True)
    pixels = out.permute(1, 2, 0).numpy().tobytes()
    return {
        "From": [width, height],
        "Budget": budget,
        "To": size[::-1],
        "SHA256": hashlib.sha256(pixels).hexdigest(),
    }


SIZES = [
    (1, 1, 70),
    (2, 1500, 70),
    (1500, 2, 140),
    (5000, 10, 280),
    (128, 128, 70),
    (390, 150, 70),
    (640, 800, 70),
    (384, 384, 70),
    (480, 336, 70),
    (640, 480, 280),
    (1920, 1080, 70),
]

if __name__ == "__main__":
    references = {
        "Files": [decoded(*file) for file in files()],
        "Resizes": [resized(*size) for size in SIZES],
    }
    packed = gzip.compress(json.dumps(references).encode(), mtime=0)
    Path(__file__).with_name("references.json.gz").write_bytes(packed)
