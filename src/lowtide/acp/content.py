"""Text, images and diffs, from the protocol's blocks and into them."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from acp import schema

from lowtide.core import hunks
from lowtide.core.errors import UsageError
from lowtide.core.text import fenced, without_escapes


def read_prompt(blocks: Sequence[Any]) -> tuple[str, list[bytes]]:
    """Its text, in which a label marks the place of each image, and the images."""
    parts, images = list[str](), list[bytes]()
    for block in blocks:
        if (image := _image_in(block)) is None:
            parts.append(_text_in(block))
        else:
            images.append(image)
            parts.append(f"[image {len(images)}]")
    return "\n".join(parts), images


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=text_block(text))


def thought(text: str) -> schema.AgentThoughtChunk:
    return schema.AgentThoughtChunk(content=text_block(text))


def code_block(text: str, language: str = "") -> str:
    """Editors render Markdown. In a fence that it cannot close, text stays text."""
    return fenced(without_escapes(text), language)


def verbatim(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=text_block(code_block(text)))


def diffs(workspace: Path, changes: Sequence[hunks.Hunk]) -> Iterator[Any]:
    for hunk in changes:
        yield schema.FileEditToolCallContent(
            path=str(workspace / hunk.path),
            old_text=hunks.side(hunk, "-") or None,
            new_text=hunks.side(hunk, "+"),
        )
        if hunk.cut:
            yield verbatim("The change goes on, too long to show.")


def _image_in(block: Any) -> bytes | None:
    match block:
        case schema.ImageContentBlock():
            encoded = block.data
        case schema.EmbeddedResourceContentBlock(
            resource=schema.BlobResourceContents(mime_type=str(kind)) as held
        ) if kind.startswith("image/") and "svg" not in kind:
            encoded = held.blob
        case _:
            return None
    try:
        return base64.b64decode(encoded)
    except ValueError:
        raise UsageError("An image in the prompt is not valid base64. Attach it again.") from None


def _text_in(block: Any) -> str:
    match block:
        case schema.TextContentBlock():
            return block.text
        case schema.ResourceContentBlock():
            return _place(block.uri)
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as held):
            return f"{_place(held.uri)}:\n{code_block(held.text)}"
        case schema.EmbeddedResourceContentBlock():
            return _place(block.resource.uri)
    raise UsageError(f"A prompt cannot hold {block.type} content. Save it, and name the file.")


def _place(uri: str) -> str:
    return unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
