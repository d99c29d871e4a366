"""A picture for the model to look at."""

from dataclasses import dataclass, field

from .errors import ToolError

MAX_IMAGE_BYTES = 5_000_000

_MIME_TYPES = ("image/jpeg", "image/png", "image/webp")


@dataclass(frozen=True, slots=True)
class Image:
    """The bytes of a JPEG, PNG or WebP file, up to 5 MB. The type is read from them if omitted."""

    data: bytes = field(repr=False)
    mime_type: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.data, bytearray | memoryview):  # it is kept, and a buffer may be reused
            object.__setattr__(self, "data", bytes(self.data))
        if len(self.data) > MAX_IMAGE_BYTES:
            raise ToolError(
                f"The image has {len(self.data):,} bytes; the limit is {MAX_IMAGE_BYTES:,}."
            )
        if not self.data:
            raise ToolError("The image is empty.")
        mime_type = self.mime_type or _mime_type_of(self.data)
        if mime_type not in _MIME_TYPES:
            raise ToolError(f"An image must be JPEG, PNG or WebP, not {mime_type}.")
        object.__setattr__(self, "mime_type", mime_type)


def _mime_type_of(data: bytes) -> str:
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return f"a file that starts with {data[:8]!r}"
