"""Who is speaking, whether they mean to interrupt, and whether they have finished.

Stopping a reply for a cough is as bad as talking over the user, and telling them apart takes time.
So there are steps, and each but the last can be undone. The first sign of a voice ducks the reply.
Evidence of speech pauses it, while the turn models judge the words. Then an utterance starts, and
includes the sound from before its onset. Without the models, that evidence is the last step.

`listener.py` is the way in. It asks `evidence.py` what each frame holds, and `turn_taker.py` what
follows from that. `judge.py` answers their questions, and `shared_judge.py` keeps it off the loop.
"""

from .settings import ClientDetection, ManualDetection, ServerDetection, TurnModels, VoiceDetector
from .silero import Silero
from .words import ENGLISH, Words

__all__ = [
    "ENGLISH",
    "ClientDetection",
    "ManualDetection",
    "ServerDetection",
    "Silero",
    "TurnModels",
    "VoiceDetector",
    "Words",
]
