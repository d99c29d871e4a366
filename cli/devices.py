"""`antiphon devices`."""

from .terminal import printable


def devices() -> None:
    """List the microphones and speakers. A star marks the default."""
    import asyncio

    from ..audio.devices import list_devices
    from ..audio.driver import call_driver

    found = asyncio.run(call_driver(list_devices))
    for kind in ("microphone", "speaker"):
        rows = [
            f"{'*' if device.default else ' '} {device.number:2}  {printable(device.name)}"
            f"  ({device.system}, {device.rate} Hz, {device.channels} ch)"
            for device in found
            if device.kind == kind
        ]
        print(f"{kind.capitalize()}s", *rows or ["  none: connect one"], sep="\n")
