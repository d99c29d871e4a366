"""Fixtures for testing an agent. pytest loads this in every run, so it imports almost nothing."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .dialect import ProtocolName
    from .scripted import ScriptedServer

try:
    from pytest_asyncio import fixture
except ImportError:  # anyio's plugin runs plain async fixtures.
    fixture = pytest.fixture


@pytest.fixture
def scripted_protocol() -> "ProtocolName":
    """The protocol of `scripted_server.endpoint`. Override or parametrize it to use "openai"."""
    return "gemini"


@fixture
async def scripted_server(scripted_protocol: "ProtocolName") -> AsyncGenerator["ScriptedServer"]:
    """A running `antiphon.server.ScriptedServer` that holds no turn back for its playback."""
    from .scripted import ScriptedServer

    async with ScriptedServer(real_time=False, protocol=scripted_protocol) as server:
        yield server
