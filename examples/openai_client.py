"""Asks a running `ocellus serve` about a picture, with OpenAI's client, and prints the answer as it comes.

python examples/openai_client.py "What is in this picture?" examples/cat.png
"""

import argparse
import base64
import mimetypes
import os
from pathlib import Path

from openai import OpenAI

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt")
parser.add_argument("images", nargs="*", type=Path)
arguments = parser.parse_args()


def data_url(path: Path) -> str:
    return f"data:{mimetypes.guess_type(path)[0]};base64,{base64.b64encode(path.read_bytes()).decode()}"


client = OpenAI(
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OCELLUS_API_KEY", "none"),
)
images = [{"type": "image_url", "image_url": {"url": data_url(path)}} for path in arguments.images]
stream = client.chat.completions.create(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": [*images, {"type": "text", "text": arguments.prompt}]}],
    stream=True,
)
for chunk in stream:
    print(chunk.choices[0].delta.content or "", end="", flush=True)
print()
