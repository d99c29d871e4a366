"""What `antiphon talk` was asked for. Options that contradict each other are refused here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from .errors import UsageError

Detection: TypeAlias = Literal["client", "server", "manual"]
Protocol: TypeAlias = Literal["gemini", "openai"]


@dataclass(frozen=True, kw_only=True)
class Options:
    agent_file: Path | None
    url: str | None = field(repr=False)
    protocol: Protocol | None
    model: str | None
    turn_detection: Detection | None
    yes: bool
    microphone: str | None
    speaker: str | None
    input: Path | None
    say: list[str]
    text: bool
    output: Path | None
    json: bool
    store: str | None = field(repr=False)  # a URL may hold a password
    no_store: bool
    session: str | None
    resume: bool
    record: Path | None

    def __post_init__(self) -> None:
        if self.no_store and (self.store is not None or self.session or self.resume):
            raise UsageError("--no-store cannot go with --store, --session or --continue.")
        if self.session is not None and self.resume:
            raise UsageError("Use --session or --continue, not both.")
        if self.text and (self.input or self.output or self.microphone or self.speaker):
            raise UsageError("--text cannot go with --input, --output, --microphone or --speaker.")
        if self.scripted and (self.microphone or self.speaker):
            raise UsageError("--microphone and --speaker cannot go with --input or --say.")
        if self.speaker and self.output:
            raise UsageError("Use --speaker or --output, not both.")
        if not all(text.strip() for text in self.say):
            raise UsageError("--say needs some words.")
        if self.output and self.output.suffix.lower() not in (".wav", ""):
            raise UsageError(f"--output writes a WAV file: name it {self.output.stem}.wav.")

    @property
    def scripted(self) -> bool:
        """Whether the user's side is given in advance, so that no microphone is opened."""
        return bool(self.input or self.say)
