"""Test videos, which pan across the cat, and the upright frames that PyAV makes of them."""

import shutil
from fractions import Fraction

import av
import numpy as np
from PIL import Image
from transformers.video_utils import VideoMetadata

import pictures
from cases import CAT
from files import ROOT, VIDEOS, Json, relative
from pictures import Pixels

MP4, MOV, WEBM, GIF = (relative(VIDEOS / name) for name in ("pan.mp4", "turned.mov", "pan.webm", "pan.gif"))
FRAMES = [relative(VIDEOS / f"frame-{index}.png") for index in range(5)]


def pan(count: int, size: tuple[int, int]) -> list[Image.Image]:
    """Frames far enough apart that taking a neighbour instead changes the answer."""
    cat = Image.fromarray(pictures.load(ROOT / CAT))
    corners = [(270 * index // count, 180 * (3 * index % count) // count) for index in range(count)]
    return [cat.crop((left, top, left + 180, top + 120)).resize(size) for left, top in corners]


def encode(path: str, codec: str, rate: Fraction, frames: list[Image.Image], rotation: int = 0) -> None:
    with av.open(ROOT / path, "w", options={"fflags": "+bitexact"}) as container:
        # With its macroblock tree, x264 writes other bytes on each run.
        stream = container.add_stream(codec, rate, {"crf": "32", "threads": "1", "mbtree": "0"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = frames[0].size
        stream.pix_fmt = "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.array(frame), format="rgb24")))
        container.mux(stream.encode(None))


def write_all() -> None:
    shutil.rmtree(VIDEOS, ignore_errors=True)
    VIDEOS.mkdir()
    encode(MP4, "libx264", Fraction(5), pan(23, (90, 60)))
    encode(MOV, "libx264", Fraction(30000, 1001), pan(41, (112, 58)), rotation=-90)
    encode(WEBM, "libvpx-vp9", Fraction(12), pan(38, (82, 54)))
    first, *rest = (frame.quantize(32) for frame in pan(13, (45, 31)))
    first.save(ROOT / GIF, save_all=True, append_images=rest, duration=250, loop=0)
    for path, frame in zip(FRAMES, pan(len(FRAMES), (75, 50)), strict=True):
        frame.save(ROOT / path)


def load(part: Json) -> tuple[Pixels, VideoMetadata]:
    """All the frames of a message's video, upright."""
    if "frames" in part:
        frames, rate = [pictures.load(ROOT / path) for path in part["frames"]], None
    else:
        with av.open(ROOT / part["path"]) as container:
            stream = container.streams.video[0]
            assert stream.average_rate
            frames = [
                np.rot90(each.to_ndarray(format="rgb24"), each.rotation // 90) for each in container.decode(stream)
            ]
            rate = float(stream.average_rate)
    return np.stack(frames), VideoMetadata(total_num_frames=len(frames), fps=rate)
