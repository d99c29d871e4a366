"""Finding sound devices through PortAudio, and saying what to do when there are none."""

import sys
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .driver import bound_exit_handler
from .errors import AudioError

Kind: TypeAlias = Literal["microphone", "speaker"]

BLOCKS_PER_SECOND = 100

_INSTALL_PORTAUDIO = {
    "linux": "sudo apt install libportaudio2 libasound2-plugins` or `sudo dnf install portaudio",
}.get(sys.platform, "pip install --force-reinstall sounddevice")

MICROPHONE_PERMISSION = {
    "darwin": "allow this terminal under System Settings > Privacy & Security > Microphone",
    "win32": "allow desktop apps under Settings > Privacy & security > Microphone",
}.get(sys.platform, "run `pactl set-source-mute @DEFAULT_SOURCE@ 0`")

SILENT_MICROPHONE = (
    "The microphone gives only zeros, so it is muted or this program has no permission to use "
    f"it: {MICROPHONE_PERMISSION}."
)


@dataclass(frozen=True)
class Device:
    """A microphone or a speaker. Hardware that is both is listed as two."""

    kind: Kind
    number: int
    name: str
    system: str
    rate: int
    channels: int
    least_latency: float
    default: bool

    @property
    def block_frames(self) -> int:
        return round(self.rate / BLOCKS_PER_SECOND)


def portaudio() -> Any:
    """The `sounddevice` module. Importing it starts PortAudio, so that waits until it is needed."""
    try:
        import sounddevice
    except OSError as error:
        raise AudioError(f"PortAudio is missing. Run `{_INSTALL_PORTAUDIO}`.") from error
    except Exception as error:  # its own error class is out of reach when the import fails
        raise AudioError(f"PortAudio cannot start: {error}. Is the sound server up?") from error
    if handler := getattr(sounddevice, "_exit_handler", None):
        bound_exit_handler(handler)
    return sounddevice


def list_devices() -> list[Device]:
    """Every microphone, then every speaker."""
    sd = portaudio()
    sides: list[tuple[Kind, str, int]] = [
        ("microphone", "input", sd.default.device[0]),
        ("speaker", "output", sd.default.device[1]),
    ]
    return [
        Device(
            kind,
            number,
            info["name"],
            system=sd.query_hostapis(info["hostapi"])["name"],
            rate=round(info["default_samplerate"]),
            channels=info[f"max_{side}_channels"],
            least_latency=info[f"default_low_{side}_latency"],
            default=number == default,
        )
        for kind, side, default in sides
        for number, info in enumerate(sd.query_devices())
        if info[f"max_{side}_channels"]
    ]


def find_device(kind: Kind, wanted: int | str | None = None) -> Device:
    """The device with this number, name or part of a name; otherwise the system's default."""
    devices = [device for device in list_devices() if device.kind == kind]
    if not devices:
        raise AudioError(
            f"No {kind} was found. Connect one and check it with `antiphon doctor`, or use files: "
            "`antiphon talk --input question.wav --output answer.wav`."
        )
    if wanted is None:
        return max(devices, key=lambda device: device.default)
    text = str(wanted).casefold()
    if isinstance(wanted, int) or text.isdecimal():
        matches = [device for device in devices if device.number == int(text)]
    else:
        matches = [device for device in devices if text == device.name.casefold()]
        matches = matches or [device for device in devices if text in device.name.casefold()]
    if not matches:
        raise AudioError(f"No {kind} matches {wanted!r}. Run `antiphon devices` to list them.")
    # Windows lists the same hardware once for each of its sound systems, the safest first.
    matches = [device for device in matches if device.system == matches[0].system]
    if len(matches) > 1:
        names = ", ".join(f"{device.number} {device.name!r}" for device in matches)
        raise AudioError(f"More than one {kind} matches {wanted!r}: {names}. Give its number.")
    return matches[0]


def find_again(chosen: Device, wanted: int | str | None) -> Device:
    """After a rescan. Numbers change as devices come and go, and ALSA's names with the port."""
    identity = chosen.kind, chosen.name, chosen.system
    if alike := [d for d in list_devices() if (d.kind, d.name, d.system) == identity]:
        return max(alike, key=lambda device: device.number == chosen.number)
    return find_device(chosen.kind, chosen.name if str(wanted).isdecimal() else wanted)
