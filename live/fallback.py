"""Where a conversation goes on when its endpoint fails."""

from dataclasses import dataclass

from .endpoint import Endpoint
from .errors import check_text, require


@dataclass(frozen=True, slots=True)
class Fallback:
    """Where a call goes on. A `model` or `voice` of None is that endpoint's default."""

    endpoint: Endpoint
    model: str | None = None
    voice: str | None = None

    def __post_init__(self) -> None:
        is_endpoint = isinstance(self.endpoint, Endpoint)  # pyright: ignore[reportUnnecessaryIsInstance]
        require(is_endpoint, "A Fallback takes an Endpoint, such as Endpoint.openai().")
        for name in ("model", "voice"):
            if (text := getattr(self, name)) is not None:
                check_text(name, text)
