"""`antiphon doctor`: checks all that a conversation needs, short of contacting a host."""

import math
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from .terminal import printable

if TYPE_CHECKING:
    from ..audio.devices import Device
    from ..audio.sound_check import SoundCheck

_NOISY_ROOM = -35  # dBFS
_CLIPPING = -0.5  # dBFS
_LATE_ECHO = 0.7  # seconds: up to here, a first echo is measured not to interrupt
_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "fail"]
    subject: str
    message: str


def doctor(
    microphone: Annotated[str | None, typer.Option(help="Its number or name.")] = None,
    speaker: Annotated[str | None, typer.Option(help="Its number or name.")] = None,
) -> None:
    """Check devices, levels, echo, detectors and credentials. Plays a short sweep."""
    failed = False
    for verdict, subject, message in chain(_sound(microphone, speaker), _detectors(), _endpoint()):
        mark = typer.style(f"{verdict:4}", fg=_COLOURS[verdict])
        typer.echo(f"{mark}  {subject:11}  {printable(message)}")
        failed |= verdict == "fail"
    if failed:
        raise typer.Exit(1)


def _sound(microphone: str | None, speaker: str | None) -> Iterator[Finding]:
    import asyncio

    from ..audio import AudioError, DeviceAudio
    from ..audio.devices import find_device
    from ..audio.driver import call_driver
    from ..audio.sound_check import sound_check

    def find_both() -> "list[Device]":
        return [find_device("microphone", microphone), find_device("speaker", speaker)]

    try:
        for device in asyncio.run(call_driver(find_both)):
            yield Finding("ok", device.kind, f"{device.name} ({device.system}, {device.rate} Hz)")
        check = asyncio.run(sound_check(DeviceAudio(microphone, speaker)))
    except AudioError as error:
        yield Finding("fail", "devices", str(error))
        return
    yield from (Finding("note", "devices", problem) for problem in check.problems)
    yield _level(check)
    if check.peak > -math.inf:
        yield _echo(check)


def _level(check: "SoundCheck") -> Finding:
    from ..audio.devices import SILENT_MICROPHONE

    if check.peak == -math.inf:
        return Finding("fail", "level", SILENT_MICROPHONE)
    levels = f"Noise {max(check.noise, -120):.0f} dBFS, peak {check.peak:.0f} dBFS."
    if check.peak > _CLIPPING:
        return Finding("note", "level", f"{levels} It clips: turn the microphone or speaker down.")
    if check.noise > _NOISY_ROOM:
        return Finding("note", "level", f"{levels} That is noisy: move, or speak close up.")
    return Finding("ok", "level", levels)


def _echo(check: "SoundCheck") -> Finding:
    from ..audio.echo_delay import LONGEST
    from ..audio.samples import MIC_RATE

    if check.echo is None:
        return Finding("ok", "echo", "None, as on headphones. If you heard no sweep, turn them up.")
    echo = f"{check.echo.delay * 1000:.0f} ms late, at {round(check.echo.gain):+} dB."
    if check.echo.delay <= _LATE_ECHO:
        return Finding("ok", "echo", echo)
    if check.echo.delay < LONGEST / MIC_RATE:
        harm = "That is too late to be sure of, so the first reply may interrupt itself"
    else:
        harm = "That is too late to cancel at all, so replies will interrupt themselves"
    return Finding("note", "echo", f"{echo} {harm}: use a wired speaker or headphones.")


def _detectors() -> Iterator[Finding]:
    from ..vad import ClientDetection
    from ..vad.shared_judge import models_of

    for subject, module, package in (
        ("canceller", "pywebrtc_audio", "pywebrtc-audio"),
        ("detector", "webrtcvad", "webrtcvad-wheels"),
    ):
        if _loads(module):
            yield Finding("ok", subject, package)
        else:
            cure = f"Run `pip install --force-reinstall {package}`."
            yield Finding("fail", subject, f"{package} does not load. {cure}")
    if _loads("earshot"):
        yield Finding("ok", "detector", "earshot")
    else:
        message = (
            "No earshot, so webrtcvad serves alone and noises interrupt more often. Run "
            "`pip install earshot` or, on an Intel Mac, use the `silero` extra."
        )
        yield Finding("note", "detector", message)
    if models_of(ClientDetection()):
        yield Finding("ok", "turn models", "On. The first session fetches any that are missing.")
    else:
        message = 'Off, so "mm-hm" stops a reply. They come with the `turns` extra.'
        yield Finding("ok", "turn models", message)


def _loads(module: str) -> bool:
    try:
        import_module(module)
    except (ImportError, OSError):
        return False
    return True


def _endpoint() -> Iterator[Finding]:
    from ..live import ConfigurationError, Endpoint, NoEndpoint

    try:
        endpoint = Endpoint.from_env()
    except ConfigurationError as error:
        # With nothing set, `talk` starts the local server. With half of it set, it stops.
        yield Finding(
            "note" if isinstance(error, NoEndpoint) else "fail", "credentials", str(error)
        )
        return
    if endpoint.project and not _loads("google.auth.transport.requests"):
        cure = "Run: pip install '.[vertex]' (or 'antiphon[vertex] @ git+URL')"
        yield Finding("fail", "credentials", f"Vertex's default credentials need an extra. {cure}")
    else:
        yield Finding("ok", "credentials", f"{endpoint!r}, not contacted")
