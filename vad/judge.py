"""Answers the listener's questions with the turn models. Every method blocks.

Ignoring someone who means to speak is worse than stopping for nothing. So a sound is passed over
only when it is recognised as a backchannel or a noise, and any other voice counts as words.
"""

import re
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..audio.samples import MIC_RATE, Samples, from_pcm16
from ..models import sources, whisper
from ..models.errors import ModelError
from ..models.silero import VoiceScores
from ..models.smart_turn import SmartTurn
from .questions import Ending, Meaning, Question, Verdict, WhatWasThat
from .settings import TurnModels
from .words import Words, ends_with, has_any, has_only, primary

SOUND_TAG = re.compile(r"[\[(*♪][^\])*♪]*[\])*♪]?")
"""Whisper's name for a sound that is no word, perhaps cut short."""
KNOWN_NOISE = re.compile(
    r"laugh|chuckl|giggl|cough|sneez|sniff|throat|sigh|gasp|groan|bark|dog", re.I
)
"""Other tags, such as `[inaudible]` or `[music]`, are also what it writes for unclear speech."""
FAINT_VOICE, MAYBE_A_VOICE, A_VOICE = 0.3, 0.75, 0.9
"""Silero's scores. A murmur may get as little as the first. The last parts words from barks."""


class Files(NamedTuple):
    smart_turn: Path
    silero: Path
    whisper: Path


class Judge:
    """Keeps nothing from one question to the next, so `callers` threads may use it at once."""

    def __init__(self, files: Files, *, callers: int = 1) -> None:
        trial = np.zeros(MIC_RATE // 10, np.float32)
        with _loading("Silero", files.silero):
            self._silero = files.silero.resolve()
            self._voice(trial)
        with _loading("Smart Turn", files.smart_turn):
            self._smart_turn = SmartTurn(files.smart_turn)
            self._smart_turn.finished(trial)
        with _loading("Whisper", files.whisper):
            self._whisper = whisper.Whisper(files.whisper, threads=1, callers=callers)

    @staticmethod
    def fetch(models: TurnModels) -> Files:
        """The first time, this downloads and converts. It contacts no host after that."""
        return Files(
            Path(models.smart_turn).expanduser()
            if models.smart_turn
            else sources.SMART_TURN.fetch(),
            Path(models.silero).expanduser() if models.silero else sources.SILERO.fetch(),
            whisper.asset(models.whisper).install(),
        )

    def answer(self, question: Question) -> Verdict:
        sound = _levelled(from_pcm16(question.pcm))
        if isinstance(question, WhatWasThat):
            return self._meaning(sound, question)
        if question.words and self._dangles(sound, question.words):
            return Ending(0.0, dangling=True)
        return Ending(self._smart_turn.finished(sound) if question.by_tune else 1.0)

    def _meaning(self, sound: Samples, question: WhatWasThat) -> Meaning:
        words, voice = question.words, self._voice(sound)
        if voice < (FAINT_VOICE if question.may_be_an_answer else MAYBE_A_VOICE):
            return "noise"
        glance = partial(self._whisper.glance, sound, primary(words.language), _hint(words))
        heard = glance().text
        if not _has_words(text := SOUND_TAG.sub(" ", heard)):
            if voice < A_VOICE or KNOWN_NOISE.search(heard):
                return "noise"
            text = glance(names_sounds=False).text  # Its best guess, then.
        if has_any(text, words.commands):
            return "command"
        if _has_words(text) and has_only(text, words.backchannels):
            return "backchannel"
        return "words" if voice > A_VOICE or len(set(text.split())) > 2 else "noise"

    def _dangles(self, sound: Samples, words: Words) -> bool:
        if not words.unfinished:
            return False
        heard = self._whisper.glance(sound, primary(words.language))
        text = SOUND_TAG.sub(" ", heard.text).strip()
        # "What is it for?" is whole.
        return heard.whole and not text.endswith("?") and ends_with(text, words.unfinished)

    def _voice(self, sound: Samples) -> float:
        """Silero's mean score in the best 160 ms."""
        scores = VoiceScores(self._silero).add(sound[-whisper.GLANCE :])
        return sum(sorted(scores)[-5:]) / 5


@contextmanager
def _loading(name: str, path: Path) -> Generator[None]:
    try:
        yield
    except Exception as error:  # each runtime has errors of its own, which name no file
        cure = "If it is in the cache, delete its folder, and it will be fetched again"
        raise ModelError(f"{name} does not load from {path}. {cure}. ({error})") from error


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _hint(words: Words) -> str:
    """Left to itself, Whisper writes a murmur as some word, and a muffled "stop" as another."""
    pairs = zip_longest(islice(words.commands, 2), islice(words.backchannels, 3))
    return " ".join(f"{word.capitalize()}." for pair in pairs for word in pair if word)


def _levelled(sound: Samples) -> Samples:
    """Both Silero and Whisper do worse on a quiet microphone."""
    return sound * np.float32(0.5 / max(float(np.abs(sound).max()), 0.005))
