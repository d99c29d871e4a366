"""Taking a connection's credentials out of what the server says, before anything else sees it."""

import re
from functools import lru_cache

_MASK = b"[credential]"
_ESCAPE = re.compile(rb"(?:%|\\+u00)([0-9a-fA-F]{2})|\\+(?=[/\"])")
_SHORTEST_STUB = 8
"""The shortest start of a credential that is looked for where a reason was cut off."""


class Redactor:
    def __init__(self, secrets: list[str], audio_begins: re.Pattern[bytes]) -> None:
        self._find_audio = audio_begins.search
        # A key of a few letters is a placeholder, and hiding it would garble every word.
        secrets = [secret for secret in secrets if len(secret) > 4]
        self._in_errors = [_bytes(secret) for secret in secrets]
        self._in_frames = [_bytes(secret) for secret in secrets if not _could_be_said(secret)]

    def reason(self, text: str) -> str:
        """A close's reason or an error's text. The first ends at 123 bytes, even in mid-key."""
        data = _hidden(_bytes(text), self._in_errors)
        for secret in self._in_errors:
            start = data.rfind(secret[:_SHORTEST_STUB])
            if start >= 0 and secret.startswith(data[start:]):
                data = data[:start] + _MASK
        return data.decode(errors="replace")

    def frame(self, frame: bytes) -> bytes:
        """Audio is stepped over: it is most of the bytes, and a match in it would be chance."""
        if not self._in_frames or not self._may_hold_a_secret(frame):
            return frame
        spans: list[tuple[int, int]] = []
        start = 0
        while (audio := self._find_audio(frame, start)) and (
            end := frame.find(b'"', audio.end())
        ) > 0:
            spans.append((start, audio.end()))
            start = end
        spans.append((start, len(frame)))
        for start, end in reversed(spans):
            words = frame[start:end]
            if (hidden := _hidden(words, self._in_frames)) is not words:
                frame = frame[:start] + hidden + frame[end:]
        return frame

    def _may_hold_a_secret(self, frame: bytes) -> bool:
        """With nothing escaped, a secret has one spelling, which is quick to look for."""
        escapes = ord("%") in frame or ord("\\") in frame
        return escapes or any(map(frame.__contains__, self._in_frames))


def _could_be_said(secret: str) -> bool:
    """A placeholder such as "password" or "12345678" also turns up in a conversation."""
    word = secret.isalpha() and (secret.islower() or secret.isupper() or secret.istitle())
    return len(secret) < (12 if word or secret.isdecimal() else 8)


def _hidden(data: bytes, secrets: list[bytes]) -> bytes:
    plain = _ESCAPE.sub(_unescaped, data)
    for secret in secrets:
        if secret in plain or secret in data:
            data = _spellings(secret).sub(_MASK, data)
    return data


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if escape[1] else b""


@lru_cache(maxsize=8)
def _spellings(secret: bytes) -> re.Pattern[bytes]:
    """Each character as itself, or as JSON or a URL escapes it."""
    return re.compile(b"".join(map(_spelling, secret)))


def _spelling(byte: int) -> bytes:
    backslashes = rb"\\*" if byte in b'/"' else b""
    return rb"(?:%b\x%02x|(?:%%|\\+u00)(?i:%02x))" % (backslashes, byte, byte)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
