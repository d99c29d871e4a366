"""What the listener tells a session to do. Audio is 16 kHz mono PCM16."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias


@dataclass(slots=True)
class Duck:
    """Someone may be speaking over the reply. `Restore` or `SpeechStart` always follows."""


@dataclass(slots=True)
class Pause:
    """It is a voice, whose words are being judged. `Restore` or `SpeechStart` always follows."""


@dataclass(slots=True)
class Restore:
    """The sound does not take the turn, so the reply goes on at its full volume."""

    reason: Literal["noise", "backchannel"] = "noise"


@dataclass(slots=True)
class SpeechStart:
    """The user is speaking. `pcm` is the pre-roll and everything since the onset."""

    pcm: bytes = field(repr=False)


@dataclass(slots=True)
class Speech:
    """More of the open utterance, with no gap or repeat."""

    pcm: bytes = field(repr=False)


@dataclass(slots=True)
class SpeechEnd:
    """The utterance is over. The voice stopped `silence` seconds ago."""

    silence: float


@dataclass(slots=True)
class Notice:
    """Listening goes on, but not as the user would expect."""

    code: str
    message: str


Cue: TypeAlias = Duck | Pause | Restore | SpeechStart | Speech | SpeechEnd | Notice
