"""Approval by voice.

A call cannot be held open for it: the model is silent during a blocking call, and the user's
answer would cancel it. So the first call is refused with an instruction to ask, and the same call
is let through when it comes again after a yes. Only the user's own transcript counts.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .call import ToolCall

QUESTION_LIFETIME = 120.0
TRANSCRIPT_WAIT = 2.0  # the transcript can follow the call that it caused
TRANSCRIPT_QUIET = 0.3  # and comes in pieces: "yes" may go on "but not that one"
MAX_QUESTIONS = 32
MAX_NAMING_WORDS = 6  # a longer argument is free text, in which any word can stand

ASK_FIRST = (
    "Not done yet: the user must confirm. Tell them what you are about to do and ask for a yes or"
    " no. If they say yes, call this tool again with exactly the same arguments."
)
NO_CLEAR_YES = (
    "Not done: the user did not give a clear yes. If they still want it, ask for a plain yes, then"
    " call this tool again with exactly the same arguments."
)

# Patterns are left to `re` to compile when first used: that would slow the start.
_YES = (
    r"\b(yes|yeah|yep|yup|sure|ok|okay|alright|all right|absolutely|definitely|certainly|of course"
    r"|confirm(ed)?|approved?|go ahead|go for it|do it|please do|sounds good|correct"
    r"|that('s| is) (right|correct|fine))\b"
)
_DOUBT = (
    r"\?|n't\b|\b(no|nope|not|never|dont|wait|stop|but|if|maybe|later|instead|uh\W+uh"
    r"|i('m| am) (ok|okay|alright|all right)"  # a polite no
    r"|(do|am) i|do you|you (sure|ok|okay)"  # a transcript may lack the question mark
    r"|correct (it|that|them|the|my)|(please|you|you to) (confirm|correct))\b"
)
_SECOND_THOUGHTS = frozenset(
    ["cancel", "hold", "hang", "undo", "skip", "forget", "keep", "leave", "other", "wrong", "nah"]
)
_FILLER = (
    r"please|thanks?|you|oh|um|uh|well|i|i'm|am|do|want|it|that|them|the|my|a|and|to|for|about|now"
)

# Only what is known to be a sound: brackets can also hold words, as in "yes (not that one)", or
# stand for words, as in "[inaudible] do it".
_SOUND = (
    r"ctrl\d+|nois[ey]|sounds?|background|ambient|static|silen(ce|t)|pause|blank|audio|music"
    r"|(laugh|cough|sigh|sniff|yawn|gasp|click|beep|bark|ring|knock|clear)(s|ing|ter)?"
    r"|(chuckl|giggl|sneez|sniffl|breath|inhal|exhal|rustl|typ)(e|es|s|ing)?"
    r"|throat|applause|wind|traffic|door|dog|phone|soft(ly)?|loud(ly)?|deep(ly)?|playing"
)
_SOUNDS = rf" *({_SOUND})([ _-]({_SOUND}))* */?"
_SOUND_TAG = rf"(?i)<{_SOUNDS}>|\[{_SOUNDS}\]|\({_SOUNDS}\)|\*{_SOUNDS}\*"


def _without_sounds(transcript: str) -> str:
    """What was said, without the transcriber's tags such as `<noise>` or their punctuation."""
    first, *rest = re.sub(_SOUND_TAG, "\0", transcript).split("\0")
    return " ".join(" ".join([first, *(part.lstrip(" .,") for part in rest)]).split())


def is_clear_yes(words: str, call: ToolCall) -> bool:
    """An English yes, with nothing beside it but courtesies and words of the call itself.

    "Yes, delete the milk note" approves `delete_note(title="milk")`. "Yes, the other one" does not.
    """
    words = words.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    rest, yeses = re.subn(_YES, " ", words)
    if not yeses or re.search(_DOUBT, words):
        return False
    known = _words_of(call)
    return all(word in known or re.fullmatch(_FILLER, word) for word in re.findall(r"[\w']+", rest))


def _words_of(call: ToolCall) -> set[str]:
    """The model chooses the arguments, and must not make a refusal pass by quoting it."""
    name, *values = (
        re.findall(r"[^\W_]+", str(text).casefold()) for text in (call.name, *call.args.values())
    )
    named = {word for value in values if len(value) <= MAX_NAMING_WORDS for word in value}
    return {*name, *(named - _SECOND_THOUGHTS)}


@dataclass(frozen=True, slots=True)
class SpokenApproval:
    """Pass as `approve=` to have the model ask the user aloud. Sessions can share one.

    `is_yes` is given all that the user has said since the question, without tags such as
    `<noise>`, and the call. Anything but True is a no.
    """

    is_yes: Callable[[str, ToolCall], bool] = is_clear_yes


@dataclass(slots=True)
class _Question:
    turn_id: int
    expires_at: float
    transcripts: dict[int, str] = field(default_factory=dict[int, str])  # by turn

    @property
    def replies(self) -> dict[int, str]:
        said = {turn_id: _without_sounds(text) for turn_id, text in self.transcripts.items()}
        return {turn_id: words for turn_id, words in said.items() if words}


class Questions:
    """One session's open questions, by the call's fingerprint."""

    def __init__(self, approval: SpokenApproval) -> None:
        self._is_yes = approval.is_yes
        self._open: dict[str, _Question] = {}
        self._latest_turn = -1
        self._heard = asyncio.Event()

    @property
    def unanswered(self) -> bool:
        now = asyncio.get_running_loop().time()
        return any(each.expires_at > now and not each.replies for each in self._open.values())

    def hear(self, turn_id: int, text: str) -> None:
        self._latest_turn = max(self._latest_turn, turn_id)
        self._expire()
        for question in self._open.values():
            if turn_id > question.turn_id and text.strip():
                question.transcripts[turn_id] = text
        self._heard.set()
        self._heard = asyncio.Event()

    async def refusal(self, call: ToolCall, fingerprint: str) -> str | None:
        """Why the call may not run, or None if the user has agreed to it."""
        self._expire()
        turn_id = call.turn_id or 0
        question = self._open.get(fingerprint)
        reason = ASK_FIRST
        if question and turn_id > question.turn_id:
            await self._wait_for_reply(question, turn_id)
            words = " ".join(text for _, text in sorted(question.replies.items()))
            answered = words and self._open.get(fingerprint) is question
            if answered and self._is_yes(words, call) is True:
                self._open.clear()  # one yes is good for one run
                return None
            reason = NO_CLEAR_YES
        self._open.pop(fingerprint, None)
        self._open[fingerprint] = _Question(
            max(turn_id, self._latest_turn), asyncio.get_running_loop().time() + QUESTION_LIFETIME
        )
        return reason

    async def _wait_for_reply(self, question: _Question, turn_id: int) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TRANSCRIPT_WAIT):
                while turn_id not in question.replies:
                    await self._heard.wait()
            while True:  # until the words stop, or the approval's own deadline
                async with asyncio.timeout(TRANSCRIPT_QUIET):
                    await self._heard.wait()

    def _expire(self) -> None:
        now = asyncio.get_running_loop().time()
        newest = list(self._open.items())[-MAX_QUESTIONS:]
        self._open = {key: question for key, question in newest if question.expires_at > now}
