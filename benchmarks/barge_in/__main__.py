"""Barge-in and turn-taking on real speech and noise, in simulated rooms and on real echo.

    python benchmarks/barge_in [--part tuning] [--seed N] [SECTION ...]

The recordings are read from ANTIPHON_TEST_DATA. The exit status is 1 if a target is missed.
"""

import argparse
import math
import sys
import time
from statistics import median

import numpy as np
import scenes
import turns
from baseline import PlainWebRtc
from corpus import DATA, PARTS, RATE, Corpus
from figures import first_after, milliseconds, share
from judged import Judged
from pywebrtc_audio import EchoCanceller
from room import BLOCK, Call, Room

from antiphon.vad import ClientDetection, Silero
from antiphon.vad.cues import Duck, SpeechStart
from antiphon.vad.listener import Listener
from antiphon.vad.shared_judge import judge_for


class Bench:
    """Each section yields rows of (measure, figure as text, whether it meets its target)."""

    def __init__(self, corpus, seed, make_listener, obey):
        self.corpus, self.make_listener, self.obey = corpus, make_listener, obey
        self.rng = np.random.default_rng(seed)

    def hear(self, call):
        """The times of the ducks, and of the confirmations."""
        heard = call.run(self.make_listener(), obey=self.obey)
        return [[at for at, cue in heard if type(cue) is kind] for kind in (Duck, SpeechStart)]

    def delays(self, calls):
        """From each sound's start to its duck, and to its confirmation."""
        ducked, confirmed = [], []
        for call in calls:
            ducks, starts = self.hear(call)
            # A reply that has already interrupted itself was not interrupted by the user.
            spoiled = call.replies and starts and starts[0] < call.sounds[0][0]
            for onset, _ in call.sounds:
                ducked.append(first_after(onset, ducks))
                confirmed.append(math.inf if spoiled else first_after(onset, starts))
        return ducked, confirmed

    def echo(self):
        calls = list(scenes.nobody_speaks(self.corpus, self.rng))
        ducks, starts = (sum(map(len, kind)) for kind in zip(*map(self.hear, calls), strict=True))
        minutes = sum(call.speaking.sum() for call in calls) / RATE / 60
        measure = f"Self-interruptions in {minutes:.0f} min, {len(calls)} cold starts"
        yield measure, str(starts), starts == 0
        yield "Needless ducks a minute", f"{ducks / minutes:.2f}", ducks / minutes <= 2

    def late_echo(self):
        for delay, targeted in (((0.2, 0.35), False), ((0.35, 0.7), True), ((0.7, 1.75), False)):
            calls = scenes.late_echoes(self.corpus, self.rng, delay, 30 if targeted else 10)
            cuts = [bool(self.hear(call)[1]) for call in calls]
            yield (
                f"Cold starts cut by echo {delay[0]} to {delay[1]} s late",
                share(cuts),
                not any(cuts) if targeted else None,
            )

    def barge_in(self):
        for name, echo_db, earliest, targeted in (
            ("echo -20 to 0 dB", (-20, 0), 2.5, True),
            ("headphones", None, 1, True),
            ("echo at 0 dB", (0, 0), 2.5, False),
            ("echo at +6 dB", (6, 6), 2.5, False),
        ):
            calls = scenes.barge_ins(self.corpus, self.rng, echo_db, earliest, 4 if targeted else 2)
            ducked, confirmed = self.delays(calls)
            yield f"Barge-ins within 1 s, {name}", *within_a_second(confirmed, targeted)
            if targeted:
                yield "  median time to duck", milliseconds(ducked), median(ducked) <= 0.1
                yield "  median time to confirm", milliseconds(confirmed), median(confirmed) <= 0.3

    def noise(self):
        cuts = {
            kind: [bool(self.hear(call)[1]) for call in scenes.noises(self.corpus, self.rng, kind)]
            for kind in self.corpus.noises
        }
        brief = [cut for kind in ("cough", "knock", "clap", "keyboard") for cut in cuts[kind]]
        yield "Coughs, knocks, claps, typing that interrupt", share(brief), np.mean(brief) <= 0.05
        for kind, outcomes in cuts.items():
            yield f"  {kind}", share(outcomes), None

    def idle(self):
        count = len(self.corpus.onsets)
        for name, louder_db in (("Utterances heard", 0), ("The same, 20 dB quieter", -20)):
            _, heard = self.delays([scenes.utterances(self.corpus, self.rng, louder_db)])
            first, late = heard[:count], heard[-count:]
            yield name, *within_a_second(first)
            yield "  after five minutes", *within_a_second(late)
            times = f"{milliseconds(first)}, {milliseconds(late)}"
            slowing = round(median(late) - median(first), 6)  # Sums of seconds are not exact.
            yield "  median time, at first and then", times, slowing <= 0.02
        turns = sum(len(self.hear(call)[1]) for call in scenes.empty_rooms(self.rng))
        yield "Turns in 5 min of silence and steady noise", str(turns), turns == 0

    def recordings(self):
        alone = list(scenes.recorded(self.corpus, "farend_singletalk"))
        starts = sum(len(self.hear(call)[1]) for call in alone)
        yield "Real echo alone: self-interruptions", str(starts), starts == 0
        _, confirmed = self.delays(scenes.over_recorded_echo(self.corpus, self.rng, alone[0]))
        yield "Real echo, a user as loud: within 1 s", *within_a_second(confirmed, False)
        both = [bool(self.hear(call)[1]) for call in scenes.recorded(self.corpus, "doubletalk")]
        yield "Real double talk: user heard", share(both), None

    def cpu(self):
        """While a reply plays on speakers, which is the most that listening costs."""
        call = Call(Room(self.rng, -6), 30, [(0, self.corpus.reply(self.rng, 30))])
        mic = call.microphone(call.played)
        blocks = list(zip(mic.reshape(-1, BLOCK), call.played.reshape(-1, BLOCK), strict=True))

        def load(process, **options):
            started = time.process_time()
            for block in blocks:
                process(*block, **options)
            return (time.process_time() - started) / call.seconds

        whole = min(load(self.make_listener().feed, model_speaking=True) for _ in range(5))
        floor = min(load(EchoCanceller().process) for _ in range(5))
        yield "CPU, of one core", f"{whole:.2%}", whole <= 0.02
        yield "  against WebRTC's canceller alone", f"{whole / floor:.2f} times", None


SECTIONS = ("echo", "barge_in", "noise", "idle", "recordings", "cpu", "late_echo")


def within_a_second(delays, targeted=True):
    outcomes = [delay <= 1 for delay in delays]
    return share(outcomes), np.mean(outcomes) >= 0.95 if targeted else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    every_section = (*SECTIONS, *turns.SECTIONS)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(every_section))
    parser.add_argument("--part", choices=PARTS, default="held-out")
    parser.add_argument("--seed", type=int, default=0, help="for other rooms and timings")
    parser.add_argument("--play-on", action="store_true", help="never duck or cut the reply")
    parser.add_argument("--silero", action="store_true", help="confirm with Silero")
    parser.add_argument("--instant", action="store_true", help="the models take no time")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(every_section):
        parser.error(f"no such section: {', '.join(unknown)}")
    if not (DATA / "audio").is_dir():
        parser.error("the recordings are absent: set ANTIPHON_TEST_DATA")
    corpus = Corpus(DATA / "audio", options.part)
    settings = ClientDetection(detector=Silero if options.silero else None)

    def base():
        return Listener(settings, echo_cancellation=True)

    def judged():
        judge = judge_for(ClientDetection(models=True)).loaded.result()
        if isinstance(judge, Exception):
            raise judge
        return Judged(base(), judge, instant=options.instant)

    missed = False
    for bench, sections, columns in (
        (Bench, SECTIONS, {"Base install": base, "Plain webrtcvad": PlainWebRtc}),
        (turns.Turns, turns.SECTIONS, {"With the models": judged, "Base install": base}),
    ):
        if chosen := [each for each in sections if each in (options.sections or sections)]:
            print("{:48}{:20}Target  {}".format("", *columns))
        for section in chosen:
            seed = PARTS.index(options.part), every_section.index(section), options.seed
            ours, other = (
                getattr(bench(corpus, seed, make, not options.play_on), section)()
                for make in columns.values()
            )
            for (measure, figure, met), (_, baseline, _) in zip(ours, other, strict=True):
                verdict = "" if met is None else "met" if met else "MISSED"
                missed |= verdict == "MISSED"
                print(f"{measure:48}{figure:20}{verdict:8}{baseline}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(int(main()))
