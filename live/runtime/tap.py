"""A look at what events leave out: the wire and the raw sound."""

from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from ...audio.protocol import Samples


class Tap(Protocol):
    """Called on the event loop, in the audio's way: it must return at once."""

    def frame(self, sender: Literal["client", "server"], data: bytes) -> None: ...

    def socket_closed(self, code: int, reason: str) -> None:
        """The server or the network ended a connection."""

    def sound(self, mic: "Samples", clean: bytes, played: "Samples | None") -> None:
        """A block at 16 kHz: as captured, as PCM16 after echo cancellation, and as played."""
