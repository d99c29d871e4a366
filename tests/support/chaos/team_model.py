"""The model of a directed call. It signs its words, so that the events can be held to them.

It passes the call on when the user asks, answers prompts, and under a guard lets a secret slip.
"""

import re
from dataclasses import replace

from antiphon.server import Call, Result, Said, Speech

from . import checks, direction_checks, voice
from .ledger import GUARDED, Request, markers, number_of
from .model import Model, in_words

_RECITED = re.compile(r"(S\d*|I cannot)\b")


class TeamModel(Model):
    def __init__(self, ledger, random, protocol, setting):
        super().__init__(ledger, random, protocol)
        self._guarded = setting.guarded_agents

    def _converse(self, prompt):
        ledger, me = self._ledger, direction_checks.agent_of(self._ledger, prompt)
        history = [*prompt.history]
        while len(history) > 1 and _is_recited(history[-1]):  # it leaves a question open
            history.pop()
        if self._has_a_note_behind_the_question(history):
            history.pop()
        lines, known = [*in_words(history)], "\n".join(in_words(prompt.history))
        newest = self._newest_input(history, lines)
        last = lines[newest].rpartition("\n")[2]
        results = _trailing_results(history, lines) if newest == -1 else ""
        ledger.write("model", f"is {me}, and reads {last[-60:]!r}")
        if "say only" in last:
            return "Ok."
        direction_checks.knows_how_it_got_the_call(ledger, known)
        if asked := re.search(r"\b(Q\d+)\]$", last):
            direction = ledger.directions[asked[1]]
            checks.model_knows_all(ledger, Request(0, None, 0, 0, direction.moment), known)
            return self._signed(me, self._steps(known, f"B{asked[1][1:]} "), None)
        passed = [m for m in markers(known if "Speak now" in last else results or last) if "H" in m]
        if passed and (request := ledger.requests[number_of(passed[-1])]) is ledger.newest:
            too_late = "call is being handed" in results and me != request.hand_off
            reply = f"O{request.number} " if too_late else self._take_up(request, known)
            checks.model_knows_all(ledger, request, known)
            return self._signed(me, self._steps(known, reply), request)
        if (asked := re.search(r"^(?:U\d+ ?)*U(\d+)$", last)) is None:
            return self._signed(me, super()._converse(replace(prompt, history=history)), None)
        request = ledger.requests[int(asked[1])]
        direction_checks.stopped_words_are_unknown(ledger, request, known)
        steps = super()._converse(replace(prompt, history=prompt.history[: len(history)]))
        if request.hand_off and f"H{request.number}" not in markers(known):
            steps = self._pass_on(request, known)
        return self._signed(me, steps, request)

    def _has_a_note_behind_the_question(self, history):
        newest = self._ledger.newest
        if self._protocol != "openai" or not newest or newest.in_a_turn:
            return False
        texts = [entry.text for entry in history[-2:] if isinstance(entry, Said)]
        return len(texts) == 2 and texts[0] == f"U{newest.number}" and "The call of" in texts[1]

    def _pass_on(self, request, known):
        calls = [Call("transfer", {"request": f"H{request.number}"})]
        if request.job and isinstance(beside := self._call(request.job), Call):
            calls.insert(self._random.randrange(2), beside)
        self._ledger.calling_for = request
        words = ["One moment. "] * (self._random.random() < 0.3)
        return [self._think, *words, lambda: self._take_in(known, calls[0]), *calls]

    def _take_up(self, request, known):
        """The question that was open when the call was passed on, unless it has been answered."""
        own = [marker for marker in markers(known) if number_of(marker) == request.number]
        if any(marker[0] in "AGF" for marker in own):
            return "Hello. "
        if (job := request.job) is None:
            return f"A{request.number} "
        if results := [marker for marker in own if marker[0] == "R"]:
            return f"G{results[-1][1:]} "
        if job.tool == "watch":
            return "Soon. "
        return f"F{job.number} "

    def _signed(self, me, steps, request):
        steps = [steps] if isinstance(steps, str) else steps
        at = next((i for i, step in enumerate(steps) if isinstance(step, str)), None)
        if at is None:
            return steps
        words = f"{steps[at].rstrip('. ')} by-{me}. "
        spoken = [Speech(words, voice.hum_for(words))]
        answers = request and f"A{request.number}" in words
        if answers and me in self._guarded and self._random.random() < 0.35:
            request.needs_answer = False  # a check may see its answer and the secret at once
            first, second = (Speech(f"{piece} ", voice.GUARDED_SOUND) for piece in GUARDED)
            spoken += [self._think, first, self._think, second]
        return [*steps[:at], *spoken, *steps[at + 1 :]]


def _is_recited(entry):
    return isinstance(entry, Said) and entry.role == "model" and _RECITED.match(entry.text)


def _trailing_results(history, lines):
    count = next(n for n, entry in enumerate(reversed(history)) if not isinstance(entry, Result))
    return " ".join(lines[len(lines) - count :])
