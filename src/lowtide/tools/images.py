"""Images on their way to a model, from a tool or from the user."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lowtide.core.errors import ToolError, UsageError
from lowtide.core.events import Image
from lowtide.plugins import Host, Output

if TYPE_CHECKING:
    import PIL.Image

Sources = Sequence[str | Path | bytes]  # of images: files, or their content

MOST_BYTES = 64 << 20  # of what is taken in
MOST_PIXELS = 80_000_000
_SENT_BYTES = 3_750_000  # 5 MB as base64, the strictest provider's limit
_SENT_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_CONVERTED_FORMATS = ("BMP", "TIFF")  # what clipboards hold
_EXIF_ORIENTATION = 0x0112
_PIXELS_A_TOKEN = 750
_MOST_TOKENS = 4800  # providers scale larger images down


def is_image(start: bytes) -> bool:
    """Whether a file that starts so is meant for `admit`."""
    marks = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
    webp = start.startswith(b"RIFF") and start[8:12] == b"WEBP"
    bmp = start.startswith(b"BM") and start[6:10] == bytes(4)
    return start.startswith(marks) or webp or bmp


def admit(host: Host, data: bytes, name: str = "The image") -> Image:
    """Scale an image to what providers take, and store it with the session.

    Raises `ToolError` if it cannot be sent: one that a provider refuses would fail every request.
    A large image takes a good part of a second, so call this in a thread.
    """
    return _admit(host, data, name)[0]


def attached(host: Host, sources: Sources) -> list[Image]:
    """`admit` the images that come with a prompt. A relative path starts at the workspace."""
    if isinstance(sources, str | bytes | Path):
        raise UsageError("`images` is a list, even of one.")
    images = []
    for source in sources:
        try:
            if isinstance(source, bytes):
                images.append(admit(host, source))
            else:
                with (host.workspace / Path(source).expanduser()).open("rb") as file:
                    images.append(admit(host, file.read(MOST_BYTES + 1), str(source)))
        except OSError as error:
            raise UsageError(f"Cannot read the image {error.filename}: {error.strerror}.") from None
    return images


def show(host: Host, name: str, data: bytes) -> Output:
    """An image as a tool's result."""
    if not host.model.config.images:
        return Output(f"[{name} is an image, which this model cannot see]")
    image, size = _admit(host, data, name)
    return Output(f"[{name}, {size}]", images=[image])


def _admit(host: Host, data: bytes, name: str) -> tuple[Image, str]:
    """The image, and its size in words."""
    if not host.model.config.images:
        raise ToolError(
            f"{host.model.id} takes no images. Choose another model with /model, or set "
            "`images: true` for this one if it does.",
            code="no-images",
            model=host.model.id,
        )
    picture = _opened(data, name)
    size, kind = f"{picture.width}x{picture.height}", picture.format or ""
    side = host.model.config.max_image_side
    if max(picture.size) > side or not _can_be_sent(picture, len(data)):
        picture = _upright(picture)
        size = f"{picture.width}x{picture.height}"
        if max(picture.size) > side:
            picture.thumbnail((side, side))
            size += f", scaled to {picture.width}x{picture.height}"
        data, kind = _encoded(picture, photo=kind in ("JPEG", "MPO"))
    try:
        path = host.session.spills.store(data, kind.lower())
    except OSError as error:
        raise ToolError(f"{name} cannot be stored with the session: {error.strerror}.") from error
    tokens = min(_MOST_TOKENS, 85 + picture.width * picture.height // _PIXELS_A_TOKEN)
    return Image(path, f"image/{kind.lower()}", len(data), tokens), size


def _opened(data: bytes, name: str) -> "PIL.Image.Image":
    import PIL.Image

    warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)  # our limit is lower
    too_large = ToolError(
        f"{name} is over {MOST_BYTES >> 20} MB or {MOST_PIXELS // 10**6} megapixels. "
        "Scale a copy down first.",
        code="image-too-large",
        megabytes=MOST_BYTES >> 20,
        megapixels=MOST_PIXELS // 10**6,
    )
    if len(data) > MOST_BYTES:
        raise too_large
    try:
        picture = PIL.Image.open(io.BytesIO(data), formats=_SENT_FORMATS + _CONVERTED_FORMATS)
        if picture.width * picture.height > MOST_PIXELS:
            raise too_large
        picture.load()
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise ToolError(
            f"{name} is damaged, or is not a PNG, JPEG, GIF, WebP, BMP or TIFF image.",
            code="image-damaged",
        ) from None
    return picture


def _can_be_sent(picture: "PIL.Image.Image", size: int) -> bool:
    return (
        picture.format in _SENT_FORMATS
        and size <= _SENT_BYTES
        and picture.mode != "CMYK"
        and not getattr(picture, "is_animated", False)
        and picture.getexif().get(_EXIF_ORIENTATION, 1) == 1  # models ignore the tag
    )


def _upright(picture: "PIL.Image.Image") -> "PIL.Image.Image":
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(picture)
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def _encoded(picture: "PIL.Image.Image", *, photo: bool) -> tuple[bytes, str]:
    """As PNG, which keeps small print sharp, unless it is a photograph or would be too large."""
    import PIL.Image

    if not photo:
        picture.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _SENT_BYTES:
            return png.getvalue(), "PNG"
    flat = PIL.Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    for quality in (85, 60, 30):  # 2,000 px of pure noise fit at the first
        flat.save(jpeg := io.BytesIO(), "JPEG", quality=quality)
        if jpeg.tell() <= _SENT_BYTES:
            return jpeg.getvalue(), "JPEG"
    raise ToolError("The image is too large to send. Lower the model's maxImageSide.")
