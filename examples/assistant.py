"""A voice assistant. Run it with Python, or as `antiphon talk examples/assistant.py`."""

import asyncio
import sys
from contextlib import suppress

from antiphon.audio import DeviceAudio
from antiphon.live import Agent, TurnCompleted, connect

agent = Agent(instructions="You are a friendly voice assistant. Answer in a sentence or two.")


async def main() -> None:
    async with connect(agent, audio=DeviceAudio()) as session:
        async for event in session:
            if isinstance(event, TurnCompleted):
                print(event.turn.user_text, "→", event.turn.played_text)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # Not every output has every character.
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
