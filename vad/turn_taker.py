"""Who has the turn: the way of a sound from its first sign to the end of an utterance.

    Onset ── a voice, in silence or with no judge ──────────────→ Utterance ── a silence → Onset
      └───── a voice over a reply ──→ Overlap ── takes the turn ──────┘
                                         └────── a backchannel or a noise ───────────────→ Onset

One of the three is current, and each change between them is a cue. It takes more evidence to stop a
reply than to open a turn in silence. Before either, the canceller is asked whether the voice is an
echo that it had not yet found.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from .cues import Cue, Duck, Pause, Restore, SpeechEnd
from .evidence import VoiceEvidence
from .onset import Onset
from .overlap import Outcome, Overlap
from .questions import Ending, HaveTheyFinished, Question, Situation, Verdict
from .settings import ClientDetection
from .utterance import Utterance
from .words import primary, words_for

KNOWN_TUNES = {
    *("ar", "bn", "da", "de", "en", "es", "fi", "fr", "hi", "id", "it", "ja"),
    *("ko", "mr", "nl", "no", "pl", "pt", "ru", "tr", "uk", "vi", "zh"),
}
"""The languages in which Smart Turn was trained."""
NOISES_THAT_PAUSE = 2
"""In a row. Further ones only duck the reply, or a dog could stall it."""
IN_A_ROW = 125  # Frames from one noise to the next.


class Moment(NamedTuple):
    model_speaking: bool
    judged: Situation | None = None


class TurnTaker:
    def __init__(
        self, settings: ClientDetection, voice: VoiceEvidence, is_echo: Callable[[], bool]
    ) -> None:
        self._settings, self._voice, self._is_echo = settings, voice, is_echo
        self._state: Onset | Overlap | Utterance = Onset()
        self._noises = self._since_noise = 0
        voice.forget()

    @property
    def question(self) -> Question | None:
        return None if isinstance(self._state, Onset) else self._state.question

    def hear(self, pcm: bytes, moment: Moment, *, shut: bool = False) -> list[Cue]:
        """Take a frame that has been weighed. While `shut`, the microphone counts for nothing."""
        state, voice = self._state, self._voice
        if isinstance(state, Onset):
            return self._wait(state, pcm, moment, shut=shut)
        if isinstance(state, Overlap):
            return self._overlap(state, pcm, moment, shut=shut)
        ask = partial(self._ask_if_finished, moment.judged)
        speech, sound = voice.continuing and not shut, voice.noticed and not shut
        return self._go_on(state.extend(pcm, voice=speech, sound=sound, ask=ask))

    def judged(self, verdict: Verdict | None) -> list[Cue]:
        """Take the verdict on `question`."""
        state = self._state
        if isinstance(state, Utterance):
            return self._go_on(state.judged(verdict if isinstance(verdict, Ending) else None))
        if isinstance(state, Overlap) and isinstance(verdict, str):
            return self._settle(state, state.judged(verdict))
        return self.conclude()  # There will be no verdict.

    def conclude(self) -> list[Cue]:
        state = self._state
        return self._settle(state, state.give_up()) if isinstance(state, Overlap) else []

    def _wait(self, onset: Onset, pcm: bytes, moment: Moment, *, shut: bool) -> list[Cue]:
        voice, speaking, was_ducking = self._voice, moment.model_speaking, onset.ducking
        deaf = shut or (speaking and not self._settings.barge_in)
        noticed = voice.noticed and not deaf
        onset.add(pcm, noticed=noticed, clear_of_echo=voice.clear_of_echo, model_speaking=speaking)
        self._since_noise += 1
        cues: list[Cue] = [Duck()] if onset.ducking and not was_ducking else []
        if self._confirms(moment, deaf=deaf):
            # A listener murmurs in a reply's gaps above all.
            in_a_gap = self._settings.barge_in and moment.judged and moment.judged.mid_reply
            overlap = self._hand_to_judge(onset, moment) if speaking or in_a_gap else None
            if (speaking or overlap) and not (was_ducking or cues):
                cues.append(Duck())
            return cues + (self._pause_for(overlap) if overlap else self._open(onset.sound()))
        if was_ducking and not onset.ducking:
            # A whispered or hurried "stop" has too little vowel to be confirmed.
            doubtful = moment.judged and onset.over and onset.clear_of_echo and not deaf
            if not (doubtful and not self._is_echo() and self._hand_to_judge(onset, moment)):
                cues.append(Restore())
        return cues

    def _confirms(self, moment: Moment, *, deaf: bool) -> bool:
        voice = self._voice
        if voice.dormant or not (voice.certain if moment.model_speaking else voice.likely):
            return False
        # Asked even when deaf, since that is how an echo is known to be unstable still.
        if self._is_echo() or deaf:
            voice.forget()
            return False
        return voice.clear_of_echo

    def _hand_to_judge(self, onset: Onset, moment: Moment) -> Overlap | None:
        """If there is one, and it knows the language."""
        situation = moment.judged
        if situation and (words := words_for(situation.language, self._settings.words)):
            self._state = Overlap(onset.sound(), onset.sounded, words, situation)
            return self._state
        return None

    def _pause_for(self, overlap: Overlap) -> list[Cue]:
        if self._since_noise > IN_A_ROW:
            self._noises = 0
        overlap.confirm(pause=self._noises < NOISES_THAT_PAUSE)
        return [Pause()] if overlap.paused else []

    def _overlap(self, overlap: Overlap, pcm: bytes, moment: Moment, *, shut: bool) -> list[Cue]:
        voice, cues = self._voice, list[Cue]()
        if not overlap.voiced and self._confirms(moment, deaf=shut):
            cues += self._pause_for(overlap)
        outcome = overlap.extend(pcm, voice=(voice.continuing or voice.noticed) and not shut)
        if outcome is None and overlap.harmless and overlap.outstays:
            overlap.release()
            self._noises = NOISES_THAT_PAUSE
            cues += [Restore(overlap.harmless), Duck()]
        return cues + self._settle(overlap, outcome)

    def _settle(self, overlap: Overlap, outcome: Outcome | None) -> list[Cue]:
        if outcome is None:
            return []
        if outcome == "speech":
            return self._open(list(overlap.frames), overlap.quiet)
        if outcome == "noise" and overlap.voiced:
            self._noises, self._since_noise = self._noises + 1, 0
        self._voice.forget()
        self._state = Onset(overlap.frames, backchannel=outcome == "backchannel")
        return [Restore(outcome)]

    def _open(self, frames: list[bytes], quiet: int = 0) -> list[Cue]:
        self._state, self._noises = Utterance(self._settings, frames, quiet), 0
        return [self._state.start]

    def _go_on(self, cues: list[Cue]) -> list[Cue]:
        if cues and isinstance(cues[-1], SpeechEnd):
            self._voice.forget()
            self._state = Onset()
        return cues

    def _ask_if_finished(self, situation: Situation | None, pcm: bytes) -> HaveTheyFinished | None:
        if situation is None:
            return None
        words = words_for(situation.language, self._settings.words)
        by_tune = primary(situation.language) in KNOWN_TUNES
        return HaveTheyFinished(pcm, words, by_tune) if words or by_tune else None
