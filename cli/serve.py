"""`antiphon serve`: the local server, or a recording's, for any client of either protocol."""

from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .errors import UsageError

if TYPE_CHECKING:
    from ssl import SSLContext

    from ..server.host import Host, HostOptions


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 8765,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="Serve wss:// with this PEM certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its private key, if that is in another file.")
    ] = None,
    replay: Annotated[
        Path | None, Option(metavar="FILE", help="Play a recording's server side, with no models.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let this web page connect. Repeatable.")
    ] = None,
    api_key: Annotated[str | None, Option(metavar="KEY", help="Require this key.")] = None,
    chat_model: Annotated[
        str | None, Option(metavar="NAME", help="A hub id, a folder, or a name at --chat-url.")
    ] = None,
    chat_url: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible endpoint, such as Ollama's.")
    ] = None,
) -> None:
    """Serve Gemini Live and OpenAI Realtime, with local models or a recording."""
    import asyncio
    from contextlib import suppress

    if replay and (chat_model or chat_url):
        raise UsageError("--replay uses no model: leave out --chat-model and --chat-url.")
    if api_key == "":
        raise UsageError("--api-key is empty, which would let everyone in.")
    options: HostOptions = {
        "port": port,
        "api_key": api_key,
        "origins": [origin.rstrip("/") for origin in allow_origin or ()],
        "ssl": _tls(tls_cert, tls_key),
    }
    work = _replay(replay, options) if replay else _local(chat_model, chat_url, options)
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_until_stopped(work))


async def _replay(path: Path, options: "HostOptions") -> None:
    from ..server import ReplayServer, ServerError

    try:
        server = ReplayServer(path, **options)
    except ServerError as error:
        raise UsageError(str(error)) from error
    await _run(server, [server.protocol], "", options)


async def _local(chat_model: str | None, chat_url: str | None, options: "HostOptions") -> None:
    from ..server import LiveServer
    from ..server.local import LocalModel

    model = LocalModel(chat_model, chat_url)
    async with LiveServer(model, **options):
        pass  # A port that is taken should show now, not after a download.
    async with model:
        await _run(
            LiveServer(model, **options), ["gemini", "openai"], " --model antiphon-local", options
        )


async def _run(
    server: "Host", protocols: list[str], talk_options: str, options: "HostOptions"
) -> None:
    import asyncio
    import logging

    log = logging.getLogger("antiphon.server")
    log.setLevel(logging.INFO)  # So that whoever runs it sees why a client was turned away.
    if not log.hasHandlers():  # `--debug` has put one above it
        log.addHandler(logging.StreamHandler())
    async with server:
        print(f"Listening on {server.url}")
        url = f'"{server.url}?key=KEY"' if options.get("api_key") else server.url
        talk = f"antiphon talk --url {url}{talk_options}"
        if "gemini" in protocols:
            print(f"Talk to it with: {talk}")
        if "openai" in protocols:
            print(f"Over OpenAI Realtime: {talk} --protocol openai")
        print("Ctrl-C stops it.", flush=True)
        await asyncio.Event().wait()


async def _until_stopped(work: Awaitable[None]) -> None:
    """SIGTERM cancels the work, as `asyncio.run` has Ctrl-C do."""
    import asyncio
    import signal

    task = asyncio.ensure_future(work)
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        loop.call_soon_threadsafe(task.cancel)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        await task
    finally:
        signal.signal(signal.SIGTERM, before)


def _tls(cert: Path | None, key: Path | None) -> "SSLContext | None":
    import ssl

    if not cert:
        if key:
            raise UsageError("--tls-key needs --tls-cert.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = f"{cert} and {key}" if key else cert
    try:
        context.load_cert_chain(cert, key)
    except ssl.SSLError as error:
        raise UsageError(f"Found no PEM certificate with its private key in {files}.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {files}: {error.strerror}.") from error
    return context
