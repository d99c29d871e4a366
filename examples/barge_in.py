"""A storyteller to talk over. Cough or say "mm-hm", and it goes on; speak, and it stops.

Run it with Python, or as `antiphon talk examples/barge_in.py`. No headphones are needed.
"""

import asyncio
import sys
from contextlib import suppress

from antiphon.audio import DeviceAudio
from antiphon.live import (
    Agent,
    Interrupted,
    PlaybackDucked,
    PlaybackPaused,
    PlaybackRestored,
    TurnCompleted,
    connect,
)

agent = Agent(
    instructions="You are a storyteller. When you are interrupted, do as the listener asks.",
    greeting="Tell me a long story about a lighthouse keeper.",
)


async def main() -> None:
    async with connect(agent, audio=DeviceAudio()) as session:
        async for event in session:
            match event:
                case PlaybackDucked():
                    print("That might be a voice: quieter.")
                case PlaybackPaused():
                    print("It is a voice: waiting to hear what it says.")
                case PlaybackRestored(reason="backchannel"):
                    print("You are only listening: carrying on.")
                case PlaybackRestored():
                    print("It was nothing: carrying on.")
                case Interrupted(cause="speech"):
                    print("You spoke: stopped.")
                case TurnCompleted(turn=turn) if turn.interrupted:
                    print("  You heard: ", turn.played_text)
                    print("  You missed:", turn.text.removeprefix(turn.played_text).strip())


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # Not every output has every character.
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
