"""Recognising a stored call whose arguments were redacted, without keeping what was removed.

A seal is a digest of the arguments that were changed. Whoever can tell a repeat by it can also
try guesses against it, so the digest is salted and slow: each try takes tens of milliseconds.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from .call import ToolCall
from .definition import canonical


def slow_digest(salt: str, text: str) -> str:
    data = text.encode(errors="surrogatepass")
    return hashlib.scrypt(data, salt=salt.encode(), n=2**14, r=8, p=1, dklen=8).hex()


def seal_of(args: Mapping[str, Any], redacted: Mapping[str, Any], salt: str) -> str | None:
    kept = {name for name in args if name in redacted and redacted[name] == args[name]}
    hidden = {name: value for name, value in args.items() if name not in kept}
    if not hidden:
        return None
    changed = [name for name in redacted if name not in kept]
    return json.dumps([salt, slow_digest(salt, canonical(hidden)), changed])


class Unsealer:
    """Tries the arguments of a new call on the seals of earlier ones."""

    def __init__(self, args: Mapping[str, Any]) -> None:
        self._args = args
        self._digests: dict[tuple[str, str], str] = {}

    def real_args(self, call: ToolCall) -> Mapping[str, Any] | None:
        """Those of the earlier call, if the new one has the values that were hidden in it."""
        try:
            salt, digest, changed = json.loads(call.seal or "")
            kept = {name: value for name, value in call.args.items() if name not in changed}
            renamed = any(name not in self._args for name in changed)
            names = self._args.keys() - kept.keys() if renamed else changed
            guess = {name: self._args[name] for name in names}
            if (key := (str(salt), canonical(guess))) not in self._digests:
                self._digests[key] = slow_digest(*key)
        except (ValueError, TypeError):  # a damaged seal matches nothing
            return None
        return kept | guess if self._digests[key] == digest else None
