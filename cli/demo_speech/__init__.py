"""The demo's lines, synthesised ahead of time so that `--quick` needs no model at all.

The user is Piper's `en_US-john-medium` voice, and the scripted model its `en_US-ljspeech-medium`.
After changing a line, run `python -m antiphon.cli.demo_speech`.
"""

import re
from pathlib import Path

QUESTION = "How many kilometers is twenty six miles?"
REQUEST = "Tell me a story about an old lighthouse."
INTERRUPTION = "Sorry, stop there. What is the capital of France?"
MURMUR = "Uh-hmm."
"""Written so because Piper would read "mm-hm" letter by letter."""
USER_LINES = (QUESTION, REQUEST, MURMUR, INTERRUPTION)

ANSWER = ("That is 41.8 kilometers.",)
STORY = (
    "On a rock far out at sea lived a keeper named Ada.",
    " Every night she climbed two hundred steps to light the lamp.",
    " One winter a storm put out the flame,",
    " and she stood until dawn with a lantern in each hand.",
    " Not one ship was lost.",
)
CAPITAL = ("The capital of France is Paris.",)
NOT_UNDERSTOOD = ("I heard you, and stopped.", " But I am only a script, and cannot understand.")
MODEL_LINES = (*ANSWER, *STORY, *CAPITAL, *NOT_UNDERSTOOD)


def clip_path(line: str) -> Path:
    """The 24 kHz recording of a line."""
    return Path(__file__).with_name("-".join(re.findall(r"\w+", line.lower())[:4]) + ".ogg")
