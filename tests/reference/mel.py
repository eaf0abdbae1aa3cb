"""The log-mel features that transformers' extractors make of the start of a test sound.

A line holds a front end's name, the counts of samples and of valid frames, each frame's mean, and then the first, the
middle and the last frame in full (each once).
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from transformers import Gemma4AudioFeatureExtractor, Phi4MultimodalFeatureExtractor

import sounds
from files import ANSWERS, write_lines

Floats: TypeAlias = NDArray[np.float32]


def htk(samples: Floats, **settings: object) -> Floats:
    batch = Gemma4AudioFeatureExtractor(**settings)([samples])  # type: ignore[arg-type, unused-ignore]
    return np.asarray(batch["input_features"][0][batch["input_features_mask"][0]], np.float32)


def kaldi(samples: Floats, **settings: object) -> Floats:
    extractor = Phi4MultimodalFeatureExtractor(**settings)  # type: ignore[arg-type, unused-ignore]
    return np.asarray(extractor(samples, sampling_rate=sounds.RATE)["audio_input_features"][0].numpy(), np.float32)


HTK_VARIED = {
    "feature_size": 20,
    "frame_length_ms": 25.0625,
    "hop_length_ms": 7.5,
    "fft_overdrive": True,
    "min_frequency": 125.0,
    "max_frequency": 7600.0,
    "preemphasis": 0.9,
    "input_scale_factor": 3.0,
    "mel_floor": 0.02,
    "per_bin_mean": [index / 4 - 2 for index in range(20)],
    "per_bin_stddev": [index / 8 + 0.5 for index in range(20)],
}
KALDI_VARIED = {
    "feature_size": 23,
    "win_length": 301,
    "hop_length": 100,
    "n_fft": 360,
    "preemphasis": 0.5,
    "mel_min_frequency": 60,
    "mel_max_frequency": 7000,
}

# The short counts lie on both sides of a new frame. Padding 289 samples to a multiple of 128 adds a masked frame.
CASES: dict[str, tuple[Callable[[Floats], Floats], list[int]]] = {
    "htk": (htk, [1, 160, 161, 289, 320, 321, 640, 641, 8_483, 36_971]),
    "htk-varied": (partial(htk, **HTK_VARIED), [201, 202, 321, 322, 5_003]),
    "htk-lookahead": (partial(htk, **HTK_VARIED, preemphasis_htk_flavor=False), [202, 5_003]),
    "kaldi": (kaldi, [400, 559, 560, 8_483, 36_971]),
    "kaldi-varied": (partial(kaldi, **KALDI_VARIED), [301, 400, 401, 5_003]),
}


def line(name: str, count: int, features: Floats) -> list[object]:
    frames = len(features)
    chosen = sorted({0, frames // 2, frames - 1}) if frames else []
    values = [*features.mean(axis=1, dtype=np.float64), *features[chosen].flatten()]
    return [name, count, frames, *(round(float(value), 6) for value in values)]


def write_all() -> None:
    samples = sounds.load(sounds.MEDIUM)
    lines = [line(name, n, extract(samples[:n])) for name, (extract, counts) in CASES.items() for n in counts]
    write_lines(ANSWERS / "mel.json", lines)
