"""An agent behind a web page: the page's microphone and speaker reach it through `StreamAudio`.

Run `python examples/browser.py [PORT]` and open the address that it prints.
"""

import asyncio
import json
import secrets
import sys
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from websockets import ConnectionClosed, Request, Response
from websockets.asyncio.server import ServerConnection, serve

from antiphon.audio import ClearBuffer, StreamAudio
from antiphon.live import Agent, LiveError, Session, TurnCompleted, connect

RATE = 24_000  # The page uses the same.
HOME = f"/{secrets.token_urlsafe()}/"  # Whoever knows it can talk, on your key.

agent = Agent(instructions="You are a friendly voice assistant. Answer in a sentence or two.")


async def converse(page: ServerConnection) -> None:
    audio = StreamAudio(RATE)

    async def microphone() -> None:
        try:
            async for pcm in page:
                if isinstance(pcm, bytes):
                    audio.feed(pcm)
        finally:
            audio.hang_up()

    async def speaker() -> None:
        async for piece in audio:
            await page.send('{"clear": true}' if isinstance(piece, ClearBuffer) else piece)

    async def captions(session: Session) -> None:
        try:
            async for event in session:
                if isinstance(event, TurnCompleted):
                    turn = event.turn
                    await page.send(json.dumps({"user": turn.user_text, "agent": turn.played_text}))
        finally:
            listening.cancel()

    try:
        async with connect(agent, audio=audio) as session, asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(microphone())
            tasks.create_task(speaker())
            tasks.create_task(captions(session))
    except* ConnectionClosed:
        pass
    except* LiveError as errors:
        await page.send(json.dumps({"error": str(errors.exceptions[0])}))


def route(page: ServerConnection, request: Request) -> Response | None:
    """Serve the page, and its socket to it alone: other sites and users can reach loopback."""
    origin = f"http://127.0.0.1:{page.local_address[1]}"
    if request.path == f"{HOME}talk" and request.headers.get_all("Origin") == [origin]:
        return None
    if request.path != HOME:
        return page.respond(HTTPStatus.FORBIDDEN, "Forbidden\n")
    response = page.respond(HTTPStatus.OK, Path(__file__).with_suffix(".html").read_text("utf-8"))
    del response.headers["Content-Type"]
    response.headers["Content-Type"] = "text/html; charset=utf-8"
    response.headers["X-Frame-Options"] = "DENY"
    return response


async def main(port: int = 8000) -> None:
    async with serve(converse, "127.0.0.1", port, process_request=route) as server:
        print(f"Open http://127.0.0.1:{server.sockets[0].getsockname()[1]}{HOME}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(*map(int, sys.argv[1:])))
