"""Messages as the fixtures hold them: a role, and ordered parts of text, pictures, sounds and videos."""

from collections.abc import Sequence

from files import Json


def picture(path: str) -> Json:
    return {"type": "image", "path": path}


def sound(path: str) -> Json:
    return {"type": "audio", "path": path}


def video(path: str) -> Json:
    return {"type": "video", "path": path}


def video_of(frames: Sequence[str]) -> Json:
    return {"type": "video", "frames": list(frames)}


def turn(role: str, *parts: str | Json) -> Json:
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content}


def question(prompt: str, media: Sequence[str | Json] = (), system: str | None = None) -> list[Json]:
    """What the command line can ask: one user turn of the media, then the text. A bare path is a picture."""
    parts = [picture(each) if isinstance(each, str) else each for each in media]
    return [*([turn("system", system)] if system else []), turn("user", *parts, prompt)]


def parts_of(messages: list[Json], kind: str) -> list[Json]:
    return [part for message in messages for part in message["content"] if part["type"] == kind]


def image_paths(messages: list[Json]) -> list[str]:
    return [part["path"] for part in parts_of(messages, "image")]


def sound_paths(messages: list[Json]) -> list[str]:
    return [part["path"] for part in parts_of(messages, "audio")]


def flattened(message: Json) -> Json:
    """A message of text alone with its content as one string. Any other stays as it is."""
    if any(part["type"] != "text" for part in message["content"]):
        return message
    return message | {"content": "".join(part["text"] for part in message["content"])}
