"""Someone has to talk: by voice and by keyboard, mostly with patience, and sometimes twice."""

import asyncio

from . import voice
from .ledger import AGENTS, PATIENCE, Job, Request

_WISHES = [None, None, None, "book", "book", "pay", "send", "send", "send", "watch", "fetch"]


class GaveUp(Exception):
    """The conversation cannot go on."""


class User:
    def __init__(self, ledger, random, setting, start_afresh, app):
        self.leaving = self.finished = self.speaking = False
        self.interlude = None
        """Something to sit through after the next call that is done and answered."""
        self._ledger = ledger
        self._random = random
        self._setting = setting
        self._start_afresh = start_afresh
        self._app = app
        self._horizon = 0

    async def talk(self, session):
        """Until the faults are over, or this process is."""
        self.speaking = False
        while not self.leaving:
            await asyncio.sleep(self._random.uniform(0, 0.8))
            await self._exchange(session, self._wish(), patient=self._random.random() < 0.85)
            await self._sit_through_interlude(session)
        # Let every tool end. Then see what this connection knows, and what a fresh one is told.
        await asyncio.sleep(17)
        await self._exchange(session, None)
        self._start_afresh()
        await self._exchange(session, None)
        self.finished = True

    async def _sit_through_interlude(self, session):
        job = self._ledger.newest.job
        if not (self.interlude and job and job.tool in ("book", "send") and job.runs):
            return
        await self._within_patience(session.wait_quiet(), "the session never fell quiet")
        just_heard = self._ledger.heard[-1:] == [f"G{job.runs[-1].result[1:]}"]
        if just_heard and self._ledger.now - job.runs[0].began_at < 60:
            interlude, self.interlude = self.interlude, None
            await interlude(job)
            await asyncio.sleep(0.2)

    def _wish(self):
        ledger = self._ledger
        last = ledger.newest and ledger.newest.job
        if last and last.tool != "watch" and not ledger.newest.forbidden:
            got_result = any(f"G{run.result[1:]}" in ledger.heard for run in last.runs)
            if self._random.random() < (0.15 if got_result else 0.6):
                return last
        if tool := self._random.choice(_WISHES):
            return Job(len(ledger.requests) + 1, tool)
        return None

    async def _exchange(self, session, job, *, patient=True):
        await self._within_patience(session.wait_quiet(), "the session never fell quiet")
        self._horizon = self._ledger.moment
        if self._setting.directed and not self.leaving and self._random.random() < 0.3:
            await self._let_the_application_begin()
        request = await self._ask(session, job)
        if not patient and self._setting.can_talk_over:
            await asyncio.sleep(self._random.choice([0.1, 1, 5]) * self._random.uniform(0.5, 1))
            request.needs_answer &= request.in_a_turn
            request = await self._ask(session, None)
        await self._within_patience(_settled(request), f"U{request.number} never became a turn")

    async def _let_the_application_begin(self):
        """The user waits for quiet, and so would hardly ever talk over it."""
        director, choice = self._app.processes[-1].director, self._random.random()
        if choice < 0.6 or not self._setting.can_talk_over:
            director.start("say", protected=choice < 0.4)
            self._ledger.cue(f"talk over {'protected' if choice < 0.4 else 'exact'} words")
        else:
            director.start("prompt" if choice < 0.8 else "hand_off")
        await asyncio.sleep(self._random.uniform(0.01, 1))

    async def _ask(self, session, job):
        ledger = self._ledger
        request = Request(
            len(ledger.requests) + 1, job, ledger.process, ledger.moment, self._horizon
        )
        ledger.requests[request.number] = request
        if job:
            ledger.jobs[job.number] = job
            request.stale_result = self._result_that_will_not_do(job)
        if (
            self._setting.directed
            and not self.leaving
            and (job or request).number == request.number
        ):
            self._ask_for_more(request)
        typed = self._random.random() < 0.5
        wish = f", for {job.tool} J{job.number}" if job else ""
        wish += f", for {request.hand_off}" if request.hand_off else ""
        wish += ", which is forbidden" * request.forbidden
        ledger.write("user", f"{'types' if typed else 'says'} U{request.number}{wish}")
        self.speaking = not typed
        if typed:
            await session.send_text(f"U{request.number}")
        else:
            await self._speak(session, voice.piece_of(request.number))
        self.speaking = False
        return request

    def _ask_for_more(self, request):
        if self._random.random() < 0.3:
            request.hand_off = self._random.choice([*AGENTS[:2] * 3, AGENTS[2]])
        if self._setting.guards_user and self._random.random() < 0.25:
            request.forbidden, request.needs_answer = True, False

    def _result_that_will_not_do(self, job):
        """An ordinary tool runs again if its one call was answered, and the user asks anew."""
        plain = job.tool == "send" and job.calls == 1 and not self._setting.reuses_ids
        answered = plain and job.runs and self._ledger.heard[-1:] == [f"G{job.number}x1"]
        same_process = answered and job.runs[0].process == self._ledger.process
        return job.runs[0].result if same_process else None

    async def _speak(self, session, piece):
        manual = self._setting.detection == "manual"
        await (session.start_utterance() if manual else session.wake())
        silence = [] if manual else [bytes(len(piece))] * 12
        for pcm in [piece] * voice.PIECES + silence:
            await session.send_audio(pcm)
            await asyncio.sleep(0.1)
        if manual:
            await session.end_utterance()

    async def _within_patience(self, waiting, otherwise):
        try:
            async with asyncio.timeout(PATIENCE):
                await waiting
        except TimeoutError:
            raise GaveUp(otherwise) from None


async def _settled(request):
    while not (request.in_a_turn or request.may_be_lost):
        await asyncio.sleep(0.25)
