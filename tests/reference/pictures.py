"""Test pictures, and the pixels that Pillow and torchvision make of them. The photographs are cut from the cat."""

import shutil
import struct
import zlib
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from torchvision.transforms.v2.functional import resize
from transformers.image_transforms import convert_to_rgb

from cases import CAT, HALVES, PORTRAIT, SLIVER
from files import ANSWERS, IMAGES, ROOT, relative, write_text

Pixels: TypeAlias = NDArray[np.uint8]

FORMATS = IMAGES / "formats"
NOISE = relative(IMAGES / "noise.png")
FILTERS = [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]

# A picture, and the widths and heights that it is taken through in turn.
RESIZES = [
    *[(NOISE, [size]) for size in [(37, 23), (36, 24), (111, 69), (74, 23), (37, 7), (13, 70), (5, 3), (1, 1)]],
    (NOISE, [(301, 131), (2, 129), (1, 1), (9, 4)]),
    (NOISE, [(1093, 5), (2048, 10), (3, 200)]),
    (SLIVER, [(2, 192), (48, 192), (48, 48)]),
    (PORTRAIT, [(64, 65), (17, 1)]),
    (CAT, [(2048, 1362), (2048, 1536), (512, 512)]),
    (CAT, [(1, 2)]),
]


def write_all() -> None:
    shutil.rmtree(IMAGES, ignore_errors=True)
    FORMATS.mkdir(parents=True)
    cat = Image.fromarray(load(ROOT / CAT))
    cat.crop((110, 0, 235, 300)).resize((71, 170)).save(ROOT / PORTRAIT)
    cat.crop((120, 80, 372, 220)).resize((126, 70)).save(ROOT / HALVES)
    cat.resize((1, 100)).save(ROOT / SLIVER)
    # Black against white makes the filters overshoot, so that clipping matters.
    levels = np.array([0, 0, 1, 77, 128, 254, 255, 255], dtype=np.uint8)
    Image.fromarray(np.random.default_rng(0).choice(levels, size=(23, 37, 3))).save(ROOT / NOISE)

    photograph = cat.crop((150, 100, 177, 119))
    write_lossless(photograph)
    rows = [f"{relative(path)} {fingerprint(load(path))}" for path in sorted(FORMATS.iterdir())]
    write_text(ANSWERS / "decode.txt", "\n".join(["# file, then the size and FNV-1a hash of its RGB pixels", *rows]))
    write_lossy(photograph)
    write_resizes()


def load(path: Path) -> Pixels:
    """The pixels that transformers would give a model."""
    return np.array(convert_to_rgb(ImageOps.exif_transpose(Image.open(path)), return_numpy=True))


def fingerprint(pixels: Pixels) -> str:
    state = 0x811C9DC5
    for byte in pixels.tobytes():
        state = (state ^ byte) * 0x01000193 & 0xFFFFFFFF
    return f"{pixels.shape[1]}x{pixels.shape[0]}:{state:08x}"


def orientation(code: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = code
    return exif


def write_lossless(photograph: Image.Image) -> None:
    for name in ("plain.png", "plain.bmp", "plain.tiff", "plain.gif"):
        photograph.save(FORMATS / name)
    photograph.save(FORMATS / "lossless.webp", lossless=True, exif=orientation(8))
    photograph.convert("L").save(FORMATS / "grey.png")
    photograph.convert("1").save(FORMATS / "1-bit.png")
    photograph.convert("CMYK").save(FORMATS / "cmyk.tiff")
    photograph.quantize(16).save(FORMATS / "palette-with-alpha.png", transparency=bytes(range(0, 256, 17)))
    photograph.quantize(16).save(FORMATS / "transparent.gif", transparency=3)
    for code in range(2, 9):
        photograph.crop((0, 0, 5, 3)).save(FORMATS / f"orientation-{code}.png", exif=orientation(code))

    value, alpha = np.meshgrid(np.arange(256, dtype=np.uint8), np.arange(256, dtype=np.uint8))
    Image.fromarray(np.dstack([value, 255 - value, alpha, alpha])).save(FORMATS / "every-alpha.png")
    random = np.random.default_rng(1)
    for name, channels in (("grey-with-alpha", 2), ("rgb", 3), ("rgba", 4)):
        samples = random.integers(1 << 16, size=(5, 7, channels), dtype=np.uint16)
        (FORMATS / f"16-bit-{name}.png").write_bytes(png_16_bit(samples))


def write_lossy(photograph: Image.Image) -> None:
    """Decoders may round these differently, so tests compare them with plain.png and record nothing."""
    photograph.save(FORMATS / "baseline.jpg", quality=97)
    photograph.save(FORMATS / "progressive.jpg", quality=97, progressive=True)
    photograph.convert("CMYK").save(FORMATS / "cmyk.jpg", quality=97)
    photograph.transpose(Image.Transpose.ROTATE_90).save(FORMATS / "turned.jpg", quality=97, exif=orientation(6))
    photograph.save(FORMATS / "lossy.webp", quality=97)


def png_16_bit(samples: NDArray[np.uint16]) -> bytes:
    """Pillow reads these but cannot write them."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def write_resizes() -> None:
    rows = ["# file, Pillow's filter code, then the size and FNV-1a hash of the RGB pixels after each resize in turn"]
    for path, sizes in RESIZES:
        for code in FILTERS:
            image = torch.from_numpy(load(ROOT / path)).permute(2, 0, 1)
            row = f"{path} {code.value}"
            for width, height in sizes:
                image = resize(image, [height, width], interpolation=code.value, antialias=True)
                row += f" {fingerprint(image.permute(1, 2, 0).numpy())}"
            rows.append(row)
    write_text(ANSWERS / "resize.txt", "\n".join(rows))
