"""The calls of an earlier process, which must not run again in this one.

Only a tool can say which calls are alike, and it may come with a later update. So each call waits
under its tool's name until that tool is first called. One whose arguments were stored redacted
waits longer: until a call comes that has the real ones, which its seal confirms.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .call import CallStatus, ToolCall
from .definition import AnyTool
from .errors import ToolError
from .ledger import DOUBT_SECONDS, REUSE_SECONDS, Answer, CallIds, Effect, Effects
from .outcome import UNSENDABLE, Outcome

_UNKNOWN_OUTCOME = (
    "The application stopped during this call, so whether it took effect is unknown."
    " It was not run again. Tell the user."
)


class EarlierCalls:
    def __init__(self, ids: CallIds, effects: Effects, now: Callable[[], float]) -> None:
        self._ids = ids
        self._effects = effects
        self._now = now
        self._by_name: dict[str, list[tuple[ToolCall, Effect | None]]] = {}
        self._sealed: list[tuple[ToolCall, Effect | None]] = []
        self._unknown: set[str] = set()
        """The fingerprints of calls that were left unfinished."""
        self._unknown_until = -math.inf

    def remember(self, calls: Iterable[ToolCall]) -> None:
        """Oldest first."""
        by_origin: dict[str, Effect] = {}
        for call in calls:
            self._ids.add(call)
            unknown = call.status is CallStatus.UNKNOWN or not call.status.finished
            outcome = Outcome(error=_UNKNOWN_OUTCOME) if unknown else _outcome_of(call)
            if call.status is not CallStatus.CANCELLED or outcome.returned:
                scheduling = "when_idle" if call.background else None
                self._ids.keep(Answer(call, call.id, outcome.response, scheduling=scheduling))
            if unknown:
                self._by_name.setdefault(call.name, []).append((call, None))
            elif outcome.returned:
                self._add_effect(call, outcome, by_origin)
        self._unknown_until = self._now() + REUSE_SECONDS

    async def adopt(self, tool: AnyTool, args: Mapping[str, Any]) -> None:
        """Before a call of the tool is looked up. It waits only if there are seals to try."""
        # As stored, too: a model that was told the redacted call may repeat just that.
        for call, effect in self._by_name.pop(tool.name, ()):
            self._identify(tool, call.args, effect)
            if call.seal:
                self._sealed.append((call, effect))
        self._sealed = [each for each in self._sealed if self._still_counts(each[1])]
        if sealed := [each for each in self._sealed if each[0].name == tool.name]:
            from .seal import Unsealer

            tries = map(Unsealer(args).real_args, [call for call, _ in sealed])
            for each, real in zip(sealed, await asyncio.to_thread(lambda: [*tries]), strict=True):
                if real is not None and any(each is other for other in self._sealed):
                    self._sealed = [other for other in self._sealed if other is not each]
                    self._identify(tool, real, each[1])

    def check_known(self, fingerprint: str) -> None:
        if fingerprint in self._unknown and self._now() < self._unknown_until:
            raise ToolError(_UNKNOWN_OUTCOME)

    def clear(self) -> None:
        self._by_name, self._sealed, self._unknown = {}, [], set()

    def _identify(self, tool: AnyTool, args: Mapping[str, Any], effect: Effect | None) -> None:
        fingerprint = tool.fingerprint(args)
        if effect is None:
            self._unknown.add(fingerprint)
        else:
            self._unknown.discard(fingerprint)
            self._effects.identify(effect, fingerprint, dedupe=tool.dedupe)

    def _still_counts(self, effect: Effect | None) -> bool:
        return self._now() < (effect.ended + DOUBT_SECONDS if effect else self._unknown_until)

    def _add_effect(self, call: ToolCall, outcome: Outcome, by_origin: dict[str, Effect]) -> None:
        if shared := by_origin.get(call.reused_from or ""):
            self._effects.claim(shared, call.id)
        else:
            ended = self._now() - max(0.0, time.time() - (call.ended_at or math.inf))
            effect = by_origin[call.id] = Effect(call.id, "", False, outcome, ended)
            self._effects.add(effect)
            self._by_name.setdefault(call.name, []).append((call, effect))
        if call.finished_anyway:
            self._effects.withhold(call.id)


def _outcome_of(call: ToolCall) -> Outcome:
    if call.finished_anyway or call.status is CallStatus.COMPLETED:
        return Outcome(call.result, returned=True)
    return Outcome(error=call.error, returned=(call.error or "").startswith(UNSENDABLE))
