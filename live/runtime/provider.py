"""What the runtime needs of a provider, and which one serves an endpoint.

A provider is made for one session, so it can remember what it learns about its server. Like the
core, it does no I/O.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from ...tools.definition import AnyTool
from ..agent import Agent
from ..core.inputs import Input
from ..core.plan import Plan
from ..core.ports import Clock, Opening, Wire
from ..endpoint import Endpoint
from ..errors import LinkError
from ..providers.gemini.provider import Gemini
from ..providers.summary import SUMMARY, Form, Misfit, form_of
from ..values import Tokens

__all__ = ["SUMMARY", "Form", "Misfit", "Provider", "form_of", "provider_for"]


class SummaryRequest(Protocol):
    """The protocol of a side connection that asks the model for a summary."""

    ready: bool
    """The server has accepted the setup."""
    done: bool
    called: bool
    """The summary has come, so a drop no longer matters."""
    wait_until: float | None
    """If nothing has come by then, call `stop_waiting`."""
    tokens: Tokens

    def take_frames(self) -> list[bytes]: ...
    def receive(self, frame: bytes) -> None: ...
    def stop_waiting(self) -> None: ...
    def result(self) -> Any:
        """What the form makes of the answer."""


class Provider(Protocol):
    def plan(self, agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]]) -> Plan:
        """Raise a `ConfigurationError` for what the model cannot do."""
        ...

    def lacks(self, agent: Agent) -> Mapping[str, str]:
        """Each field of the agent that `plan` would refuse, with why. `tools` means search."""
        ...

    def preload(self) -> None:
        """Import now whatever it would import in mid-call."""

    def wire(self, opening: Opening, clock: Clock) -> Wire: ...
    def summary(
        self, plan: Plan, transcript: str, now: Callable[[], float], form: Form
    ) -> SummaryRequest: ...
    def setup_for_reading(self, raw: Mapping[str, Any]) -> Mapping[str, Any]:
        """What a side connection that only reads aloud takes of an agent's raw `setup`."""
        ...

    # Getting in, and keeping the credential out of everything else.

    def endpoint(self, plan: Plan) -> Endpoint: ...
    def headers(self, api_key: str | None, token: str | None) -> dict[str, str]: ...
    def bare(self, credential: str) -> str:
        """Without any prefix, as a server might quote it."""
        ...

    @property
    def audio_begins(self) -> re.Pattern[bytes]:
        """Matches up to the opening quote of the audio in a frame."""
        ...

    # Failures.

    def explain(self, plan: Plan, failure: LinkError) -> Iterator[Input]:
        """Ends with a `Lost`."""
        ...

    def cure(self, code: int | None, reason: str) -> str:
        """For a close or an HTTP status; with no code, for a setup that got no answer."""
        ...

    def credential_cure(self, error: Exception) -> str: ...
    def kinds_in(self, frame: bytes) -> list[str]: ...


def provider_for(endpoint: Endpoint, others: Sequence[Provider] = ()) -> Provider:
    """`others` serve the same session at its other endpoints."""
    if endpoint.protocol == "openai":
        from ..providers.openai.provider import OpenAI  # loaded only by a session that uses it

        return OpenAI(endpoint, next((each for each in others if isinstance(each, OpenAI)), None))
    return Gemini(endpoint)
