"""Taking turns: pauses for thought, and sounds over a reply that do or do not take the turn."""

import math
import subprocess
import sys
from statistics import median

import numpy as np
import scenes
from corpus import RATE
from figures import first_after, milliseconds, share

from antiphon.vad.cues import Pause, SpeechEnd, SpeechStart

MEMORY = """
import psutil, time, antiphon.vad.listener
from antiphon.vad import ENGLISH, ClientDetection
from antiphon.vad.questions import HaveTheyFinished
from antiphon.vad.shared_judge import judge_for
before, started = psutil.Process().memory_info().rss, time.perf_counter()
judge = judge_for(ClientDetection(models=True)).loaded.result()
took = time.perf_counter() - started
for seconds in range(1, 9):
    judge.answer(HaveTheyFinished(bytes(32_000 * seconds), ENGLISH))
print(psutil.Process().memory_info().rss - before, took)
"""


class Turns:
    """Each section yields rows of (measure, figure as text, whether it meets its target)."""

    def __init__(self, corpus, seed, make_listener, obey):
        self.corpus, self.make_listener, self.obey = corpus, make_listener, obey
        self.rng = np.random.default_rng(seed)

    def hear(self, call):
        """The times of each kind of cue, and the models' CPU."""
        listener = self.make_listener()
        heard = call.run(listener, obey=self.obey)
        kinds = (Pause, SpeechStart, SpeechEnd)
        times = {kind: [at for at, cue in heard if type(cue) is kind] for kind in kinds}
        return times, getattr(listener, "cpu", 0.0)

    def endings(self):
        cuts, delays, costs = [], [], []
        for clip in self.corpus.clips["turn"]:
            times, cpu = self.hear(scenes.whole_turn(self.rng, clip))
            cuts.append(any(clip.start < at < clip.end for at in times[SpeechEnd]))
            costs.append(cpu)
            if (delay := first_after(clip.end, times[SpeechEnd])) < math.inf:
                delays.append(delay)
        yield "Turns cut off at a pause", share(cuts), np.mean(cuts) <= 0.15
        yield "End of turn, median", milliseconds(delays), median(delays) <= 0.7
        yield "  90th percentile", milliseconds(delays, 90), np.percentile(delays, 90) <= 1.4
        yield "  the models' CPU for a turn, median", milliseconds(costs), None

    def over_replies(self, clips):
        """For each call: when the reply fell silent, when it was cut, and the models' CPU."""
        for _, onset, call in scenes.over_replies(self.corpus, self.rng, clips):
            times, cpu = self.hear(call)
            began = call.sounds[0][0]
            silent, cut = (first_after(began, times[kind]) for kind in (Pause, SpeechStart))
            yield min(silent, cut) + began - onset, cut + began - onset, cpu

    def harmless(self):
        clips = self.corpus.clips
        for name, kind in (
            ("Backchannels", "backchannel"),
            ('"Yes" and "right" in mid-reply', "agreement"),
            ("Laughs", "laugh"),
            ("Coughs", "cough"),
            ("Dogs", "dog"),
        ):
            cuts = [cut < math.inf for _, cut, _ in self.over_replies(clips[kind])]
            yield f"{name} that interrupt", share(cuts), np.mean(cuts) <= 0.2

    def words(self):
        clips = self.corpus.clips
        for name, sounds, wanted, soonest in (
            ('"Stop" and "no"', clips["command"], 0.9, 0.8),
            ("Sentences", clips["turn"][:50], 0.95, 1.2),
        ):
            silent, cut, cpu = zip(*self.over_replies(sounds), strict=True)
            caught = [delay < math.inf for delay in cut]
            yield f"{name} caught", share(caught), np.mean(caught) >= wanted
            yield (
                "  reply silent after, median",
                milliseconds(silent),
                median(silent) <= 0.35,
            )
            yield "  confirmed after, median", milliseconds(cut), median(cut) <= soonest
            yield "  the models' CPU, median", milliseconds(cpu), None

    def echo_alone(self):
        calls = list(scenes.nobody_speaks(self.corpus, self.rng))
        heard = [self.hear(call)[0] for call in calls]
        count = sum(len(times[Pause]) + len(times[SpeechStart]) for times in heard)
        minutes = sum(call.speaking.sum() for call in calls) / RATE / 60
        yield f"Pauses or cuts in {minutes:.0f} min of echo alone", str(count), count == 0

    def loading(self):
        """In a process of its own."""
        size = seconds = 0.0
        if hasattr(self.make_listener(), "judge"):
            output = subprocess.check_output([sys.executable, "-c", MEMORY], text=True)
            size, seconds = map(float, output.split())
        yield "The models' memory", f"{size / 1e6:.0f} MB", size < 300e6
        yield "  time to load them", f"{seconds:.1f} s", None


SECTIONS = ("endings", "harmless", "words", "echo_alone", "loading")
