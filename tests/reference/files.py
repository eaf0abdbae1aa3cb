"""Where the fixtures go, and how they are written."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests" / "fixtures"
ANSWERS = MODELS / "answers"
IMAGES = MODELS / "images"
VIDEOS = MODELS / "videos"


def relative(path: Path) -> str:
    """The path as fixtures name it: from the repository's root, with forward slashes."""
    return path.relative_to(ROOT).as_posix()


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_json(path: Path) -> Json:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def write_text(path: Path, text: str) -> None:
    path.write_text(text + "\n", encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2))


def lines(items: Iterable[object]) -> str:
    """A JSON array with one item a line."""
    return "[\n" + ",\n".join(map(compact, items)) + "\n]"


def write_lines(path: Path, items: Iterable[object]) -> None:
    write_text(path, lines(items))


def write_logits_cases(path: Path, logits: list[float], cases: Iterable[Json]) -> None:
    write_text(path, f'{{"logits":{compact(logits)},"cases":{lines(cases)}}}')
