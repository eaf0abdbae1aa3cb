"""Writes tests/fixtures/images/photographs: pictures as people save them, each beside what Pillow shows.

pip install -r tests/reference/requirements.txt
python tests/reference/photographs.py
"""

import struct
from pathlib import Path

import pillow_heif
from PIL import Image, ImageOps

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "tests/fixtures/images/photographs"
ORIENTATION = 0x0112


def exif(orientation: int) -> bytes:
    tags = Image.Exif()
    tags[ORIENTATION] = orientation
    return bytes(tags.tobytes())


def display_p3() -> bytes:
    """An ICC profile with Display P3's primaries and a gamma of 2.2."""

    def xyz(*numbers: float) -> bytes:
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(number * 65536) for number in numbers))

    white, curve = xyz(0.9642, 1.0, 0.8249), b"curv\0\0\0\0" + struct.pack(">IHH", 1, 563, 0)
    tags = {
        b"wtpt": white,
        b"rXYZ": xyz(0.5151, 0.2412, -0.0011),
        b"gXYZ": xyz(0.2920, 0.6922, 0.0419),
        b"bXYZ": xyz(0.1571, 0.0666, 0.7841),
        **dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve),
    }
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(body), len(content))
        body += content
    header = struct.pack(">I4xI", start + len(body), 0x02100000) + b"mntrRGB XYZ " + bytes(12) + b"acsp"
    return (header.ljust(68, b"\0") + white[8:]).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def save(picture: Image.Image, name: str, **options: object) -> None:
    picture.save(OUT / name, **options)
    save_shown(name)


def save_shown(name: str) -> None:
    upright = ImageOps.exif_transpose(Image.open(OUT / name)).convert("RGBA")
    shown = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    Image.frombytes("RGB", shown.size, shown.convert("RGB").tobytes()).save(OUT / f"{name}.png", optimize=True)


def save_as_phone(picture: Image.Image) -> None:
    """Ten bits in tiles of 512 pixels, turned, with Exif, a profile and a thumbnail. It is smooth, and so small."""
    smooth = picture.resize((4, 1)).resize((600, 20), Image.Resampling.BICUBIC)
    deep = pillow_heif.from_bytes("RGB;16", smooth.size, bytes(byte for byte in smooth.tobytes() for _ in range(2)))
    deep.info.update(icc_profile=display_p3(), thumbnails=[64])
    deep.save(OUT / "ten-bits.heic", exif=exif(6), tile_size=512, quality=70)
    save_shown("ten-bits.heic")


def main() -> None:
    pillow_heif.register_heif_opener()
    OUT.mkdir(exist_ok=True)
    cat = Image.open(ROOT / "examples/cat.png").convert("RGB")
    cat.info.clear()
    small, other = cat.resize((35, 23)), ImageOps.invert(cat.resize((35, 23)))
    clear = small.copy()
    clear.putalpha(Image.linear_gradient("L").resize(small.size))
    tiled = Image.merge("RGB", [Image.linear_gradient("L").rotate(turn).resize((150, 100)) for turn in (0, 90, 180)])

    for extension in ("heic", "avif"):
        for orientation in (2, 6, 7):
            save(small, f"orientation-{orientation}.{extension}", exif=exif(orientation), quality=80)
        save(clear, f"transparent.{extension}", quality=80)
        save(small, f"wide-gamut.{extension}", icc_profile=display_p3(), quality=80)
    save(tiled, "tiles.heic", tile_size=64, exif=exif(6), quality=60)
    save(clear, "premultiplied.avif", alpha_premultiplied=True, quality=80)
    save_as_phone(cat)
    save(small, "limited-709.heic", quality=80, matrix_coefficients=1, full_range_flag=0, save_nclx_profile=True)
    save(small, "orientation-6.tiff", exif=exif(6))
    for extension in ("jpg", "png", "webp", "tiff"):
        save(small, f"wide-gamut.{extension}", icc_profile=display_p3(), lossless=True, subsampling=0)
    for extension in ("gif", "png", "webp", "avif"):
        save(small, f"animated.{extension}", save_all=True, append_images=[other], lossless=True)


if __name__ == "__main__":
    main()
