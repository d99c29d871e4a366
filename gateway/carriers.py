"""How the carriers differ. Their messages have one shape, and these are the words in it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..live import ConfigurationError

CarrierName: TypeAlias = Literal["twilio", "telnyx"]
Names: TypeAlias = tuple[str, ...]
"""The spellings of a field, of which the first that is present counts."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Carrier:
    name: CarrierName
    variable: str
    """Holds the credential."""
    proof: Literal["signature", "token"]
    header: str
    """Carries the proof."""

    call_id: Names
    parameters: Names
    media_format: Names
    stream_id: str | None
    """Is in `start`, and must be on every frame to the carrier."""

    markup: str
    stream_attributes: str = ""


CARRIERS: dict[str, Carrier] = {
    "twilio": Carrier(
        name="twilio",
        variable="TWILIO_AUTH_TOKEN",
        proof="signature",
        header="X-Twilio-Signature",
        call_id=("callSid",),
        parameters=("customParameters",),
        media_format=("mediaFormat",),
        stream_id="streamSid",
        markup="TwiML",
    ),
    "telnyx": Carrier(
        name="telnyx",
        variable="TELNYX_STREAM_TOKEN",
        proof="token",
        header="X-Telnyx-Streaming-Auth-Token",
        # Streams that TeXML starts are reported to use Twilio's spellings at times.
        call_id=("call_control_id", "callSid"),
        parameters=("custom_parameters", "customParameters"),
        media_format=("media_format", "mediaFormat"),
        stream_id=None,
        markup="TeXML",
        stream_attributes=(
            # Or it would take MP3, and send whatever codec the call has.
            ' bidirectionalMode="rtp" codec="PCMU" bidirectionalCodec="PCMU"'
            # Or it would dial a closed stream again, and a call that has ended would begin anew.
            ' enableReconnect="false"'
        ),
    ),
}


def carrier_named(name: str) -> Carrier:
    if name not in CARRIERS:
        raise ConfigurationError(f"The carrier must be {' or '.join(CARRIERS)}, not {name!r}.")
    return CARRIERS[name]
