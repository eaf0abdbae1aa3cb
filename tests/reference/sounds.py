"""Test sounds: buzzing syllables with vowel-like resonances, parted by quiet gaps."""

import math
import random
import shutil
import struct
import wave

import numpy as np
from numpy.typing import NDArray

from files import MODELS, ROOT, relative

RATE = 16_000
SOUNDS = MODELS / "sounds"
SHORT, MEDIUM, LONG = (relative(SOUNDS / name) for name in ("short.wav", "medium.wav", "long.wav"))

# None is a multiple of a hop (160) or of the length that extractors pad to (128).
SAMPLE_COUNTS = {SHORT: 8_483, MEDIUM: 36_971, LONG: 97_127}

FORMANT_RANGES = ((300, 850), (900, 2300), (2400, 3400))
ROOM_NOISE = 0.0006


def between(source: random.Random, low: float, high: float) -> float:
    """Python keeps only `random()` the same from one version to the next."""
    return low + (high - low) * source.random()


def syllable(source: random.Random) -> list[float]:
    """A hiss that gives way to the harmonics of a gliding pitch."""
    count = int(between(source, 0.14, 0.34) * RATE)
    pitch, glide = between(source, 95, 230), between(source, -0.25, 0.25)
    formants = [between(source, *limits) for limits in FORMANT_RANGES]
    gains = [
        sum(1 / (1 + ((order * pitch - formant) / 120) ** 2) for formant in formants) / math.sqrt(order)
        for order in range(1, int(6000 / pitch))
    ]
    loudness, hiss = between(source, 0.3, 0.7) / sum(gains), between(source, 0.02, 0.2)
    samples = []
    for index in range(count):
        along = index / count
        phase = math.tau * pitch * (1 + glide * along / 2) * index / RATE
        voice = sum(gain * math.sin(order * phase) for order, gain in enumerate(gains, 1))
        samples.append(math.sin(math.pi * along) * (loudness * voice + (1 - along) ** 4 * between(source, -hiss, hiss)))
    return samples


def speech(count: int) -> list[int]:
    source = random.Random(count)
    samples: list[float] = []
    while len(samples) < count:
        samples += syllable(source) + [0.0] * int(between(source, 0.04, 0.16) * RATE)
    return [round(32767 * (sample + between(source, -ROOM_NOISE, ROOM_NOISE))) for sample in samples[:count]]


def write_all() -> None:
    shutil.rmtree(SOUNDS, ignore_errors=True)
    SOUNDS.mkdir()
    for path, count in SAMPLE_COUNTS.items():
        with wave.open(str(ROOT / path), "wb") as file:
            file.setnchannels(1)
            file.setsampwidth(2)
            file.setframerate(RATE)
            file.writeframes(struct.pack(f"<{count}h", *speech(count)))


def load(path: str) -> NDArray[np.float32]:
    """The samples of one of these files, from -1 to 1."""
    with wave.open(str(ROOT / path), "rb") as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / np.float32(32768)
