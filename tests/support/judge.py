"""Verdicts of a test's own choosing, in place of the turn models'."""

from antiphon.vad import ClientDetection, shared_judge
from antiphon.vad.questions import Ending, WhatWasThat

FINISHED = Ending(1.0)


def says(*meanings, ending=FINISHED):
    """Each sound over a reply gets the next of the `meanings`, and the last is repeated."""
    left = list(meanings)

    def answer(question):
        if not isinstance(question, WhatWasThat):
            return ending
        return left.pop(0) if len(left) > 1 else left[0]

    return answer


def install_judge(monkeypatch, answer, *, fetch=lambda models: None, wait=True):
    """Sessions of this test get this judge by default. Returns the list of those that were made."""
    made = []

    class Judge:
        def __init__(self, files, callers):
            made.append(self)

    Judge.answer, Judge.fetch = staticmethod(answer), staticmethod(fetch)
    monkeypatch.delenv("ANTIPHON_TURN_MODELS")
    monkeypatch.setattr(shared_judge, "_judges", {})
    monkeypatch.setattr(shared_judge, "_import_judge", lambda: Judge)
    if wait:
        shared_judge.judge_for(ClientDetection()).loaded.result()
    return made
