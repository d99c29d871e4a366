"""Who is speaking: detectors, the start and end of an utterance, and barge-in.

Stopping a reply for a cough is as bad as talking over the user, and telling them apart takes a few
hundred milliseconds. So there are two steps. The first sign of a voice only ducks the reply, which
can be undone. An utterance starts once there is evidence of speech, and then includes the sound
from before its onset.

`listener.py` is the way in. It asks `evidence.py` what each frame holds, and `utterance.py` what
follows from that.
"""

from .settings import ClientDetection, ManualDetection, ServerDetection, VoiceDetector
from .silero import Silero

__all__ = ["ClientDetection", "ManualDetection", "ServerDetection", "Silero", "VoiceDetector"]
