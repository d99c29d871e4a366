"""Applying the application's `redact` to whatever outlives a call. Loaded only if there is one.

`Redaction` changes texts, JSON values and events. It cannot know that a text is only a piece, so
a subscriber that keeps turns also has `RecentTurns`, which says what belongs together and when no
more is to come.
"""

from .failures import reporting
from .recent import RecentTurn, RecentTurns
from .redaction import Redaction
from .texts import WITHHELD

__all__ = ["WITHHELD", "RecentTurn", "RecentTurns", "Redaction", "reporting"]
