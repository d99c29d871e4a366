"""Who is speaking: detectors, the start and end of an utterance, and barge-in."""

from .settings import ClientDetection, ManualDetection, ServerDetection, VoiceDetector
from .silero import Silero

__all__ = ["ClientDetection", "ManualDetection", "ServerDetection", "Silero", "VoiceDetector"]
