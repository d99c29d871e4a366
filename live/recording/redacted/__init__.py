"""A recording with `redact`. Loaded only if there is one.

`held.py` delays everything until its turn has settled. By then `passages.py` has each text that
came in pieces as a whole, `frames.py` knows where those are on the wire, and `exchanges.py` can say
which sound a transcript vouches for.
"""

from .held import HeldFiles

__all__ = ["HeldFiles"]
