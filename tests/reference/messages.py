"""Messages as the fixtures hold them: a role, and ordered parts of text and pictures."""

from collections.abc import Sequence

from files import Json


def picture(path: str) -> Json:
    return {"type": "image", "path": path}


def turn(role: str, *parts: str | Json) -> Json:
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content}


def question(prompt: str, images: Sequence[str] = (), system: str | None = None) -> list[Json]:
    """What the command line can ask: one user turn of the images, then the text."""
    return [*([turn("system", system)] if system else []), turn("user", *map(picture, images), prompt)]


def image_paths(messages: list[Json]) -> list[str]:
    return [part["path"] for message in messages for part in message["content"] if part["type"] == "image"]
