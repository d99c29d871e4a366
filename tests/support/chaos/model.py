"""What the client has told the server shows only in what the model knows when it replies.

This model is checked at each reply, and has the habits that make recovery hard: it takes its time,
asks again for calls that it has been told about, and sometimes will not summarise.
"""

import asyncio
import json
import re

from antiphon.server import Call, Result, Said

from . import checks, voice
from .ledger import UNSENT, markers, number_of, unknown_jobs
from .tools import TOOLS

REPEATS_FOR = 100
"""Seconds after a run began. A repeat is promised the first result for only two minutes."""

_QUESTION = re.compile(r"^(?:U\d+ ?)*U(\d+)\Z", re.MULTILINE)


class Model:
    def __init__(self, ledger, random, protocol):
        self._ledger = ledger
        self._random = random
        self._protocol = protocol

    def transcribe(self, pcm):
        heard = voice.crests_in(pcm)
        for number, crests in heard.items():
            request = self._ledger.requests[number]
            request.transcripts_owed += self._protocol == "openai"
            if crests != voice.CRESTS and not request.may_be_lost:
                share = crests / voice.CRESTS
                self._ledger.breach("turns", f"the server heard {share:.1%} of U{number}")
        return " ".join(f"U{number}" for number in heard)

    def respond(self, prompt):
        if not any(tool.name in TOOLS for tool in prompt.tools):
            return [self._think, self._summarise(prompt)]
        return self._converse(prompt)

    def _converse(self, prompt):
        ledger, lines = self._ledger, list(in_words(prompt.history))
        known, newest = "\n".join(lines), self._newest_input(prompt.history, lines)
        last, line = prompt.history[newest], lines[newest]
        ledger.write("model", f"knows {' '.join(markers(known))}")
        if isinstance(last, Said) and last.role == "model":
            return "Ok."
        if asked := _QUESTION.search(line):
            request = ledger.requests[int(asked[1])]
            reply = self._call(request.job) if request.job else f"A{request.number} "
        elif jobs := [ledger.jobs[number_of(m)] for m in markers(line) if m[0] in "JR"]:
            request = ledger.requests[jobs[-1].number]
            reply = self._react(jobs[-1], line, retold=isinstance(last, Said))
        else:
            return "Ok."
        checks.model_knows_all(ledger, request, known)
        if isinstance(reply, Call):
            ledger.calling_for = request
        return self._steps(known, reply)

    def _steps(self, known, reply):
        rest = [] if isinstance(reply, Call) else [self._think, "over."]
        return [self._think, lambda: self._take_in(known, reply), reply, *rest]

    def _newest_input(self, history, lines):
        """An earlier turn's call or result can land behind a question, which is still open then."""
        said = [index for index, entry in enumerate(history) if isinstance(entry, Said)]
        if self._protocol == "openai" and (asked := _QUESTION.search(lines[said[-1]])):
            request, behind = self._ledger.requests[int(asked[1])], history[said[-1] :]
            jobs = [number_of(str(entry.args)) for entry in behind if isinstance(entry, Call)]
            taken_up = request.in_a_turn or (request.job or request).number in jobs
            return -1 if taken_up else said[-1]
        return -1

    def _call(self, job):
        if job.runs and self._ledger.now - job.runs[0].began_at > REPEATS_FOR:
            return f"F{job.number} "
        return Call(job.tool, {"job": f"J{job.number}"})

    def _react(self, job, told, *, retold):
        jobs = {number_of(marker) for marker in markers(told) if marker[0] == "J"}
        if retold and len(jobs) == 1 and job.tool != "watch" and self._random.random() < 0.4:
            return self._call(job)
        if not retold and self._random.random() < 0.05:
            self._ledger.newest.needs_answer = False
            self._ledger.requests[job.number].needs_answer = False
            return Call("no_such_tool", {})  # for which the server rejects the turn
        results = [f"G{marker[1:]}" for marker in markers(told) if marker[0] == "R"]
        failures = [f"F{number}" for number in sorted(jobs - set(map(number_of, results)))]
        return " ".join([*dict.fromkeys(results), *failures]) + " "

    def _take_in(self, known, reply):
        if isinstance(reply, Call) and self._protocol == "gemini":
            self._ledger.unseen_calls.add(UNSENT)
        results, unknown = set(markers(known)), unknown_jobs(known)
        for job in self._ledger.jobs.values():
            for run in job.runs:
                run.reacted_to |= run.result in results or job.number in unknown

    def _summarise(self, prompt):
        if self._random.random() < 0.25:
            self._ledger.write("model", "will not summarise")
            return "I'm sorry, I can't help with that."
        text = "\n".join(in_words(prompt.history))
        unknown = [f"J{number} unknown." for number in sorted(unknown_jobs(text))]
        kept = " ".join([*unknown, *(marker for marker in markers(text) if marker[0] != "J")])
        (save,) = prompt.tools
        *headings, body = save.parameters["properties"]
        return Call(save.name, dict.fromkeys(headings, "A talk.") | {body: f"Said: {kept}"})

    async def _think(self):
        await asyncio.sleep(self._random.uniform(0, 0.5))


def in_words(history):
    """Each entry as text. A result is given the job of the call that it answers."""
    waiting = {}
    for entry in history:
        if isinstance(entry, Call):
            waiting[entry.name] = next(iter(entry.args.values()), "")
            yield ""
        elif isinstance(entry, Result):
            response = json.dumps(dict(entry.response))
            yield response if markers(response) else f"{waiting.get(entry.name, '')} {response}"
        else:
            yield entry.text
