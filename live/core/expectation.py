"""Whether the user is expected to answer.

"Yes" in the middle of a story only shows that someone is listening. After a question, as the reply
runs out, or while a call waits to be allowed, the same word is the user's turn. To mistake an
answer for listening loses it, so any one of these signs is enough.
"""

from dataclasses import dataclass

from .calls import Calls
from .playout import Playout
from .ports import OUTPUT_RATE, Tools
from .replies import Replies
from .writing_systems import asks

QUESTION_LASTS = 2 * OUTPUT_RATE
"""Samples after a question for which a word may still be its answer."""
NEAR_THE_END = 1 * OUTPUT_RATE


@dataclass(eq=False, repr=False)
class Expectation:
    _playout: Playout
    _replies: Replies
    _calls: Calls
    _tools: Tools

    @property
    def answer_expected(self) -> bool:
        return (
            self._tools.awaits_approval
            or self._reply_runs_out
            or asks(self._playout.latest_words(QUESTION_LASTS))
        )

    @property
    def mid_reply(self) -> bool:
        """More of a reply is to come, although what has come may have been played."""
        return any(r.spoke and not (r.is_over or r.discarded) for r in self._replies.live)

    @property
    def _reply_runs_out(self) -> bool:
        """Or has done so already. One that waits for a tool's result has more to say."""
        return self._playout.unheard <= NEAR_THE_END and not (
            self.mid_reply or self._calls.blocking
        )
