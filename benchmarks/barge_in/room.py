"""A seeded room, and a call in it whose echo follows what the listener decides."""

from dataclasses import dataclass, field

import numpy as np
import soxr
from corpus import RATE

from antiphon.audio.playback import DUCK_GAIN
from antiphon.vad.cues import Duck, Pause, Restore, SpeechStart

BLOCK = 160
USER_DB = -26
NOISE_DB = -60
PLAYED_DB = -22


def gain(decibels):
    return 10 ** (decibels / 20)


def convolve(sound, response):
    size = 1 << (len(sound) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))[: len(sound)]


def impulse_response(rng, reverberation, direct_db):
    """The direct sound, then reflections that grow denser as they die away."""
    time = np.arange(round(reverberation * RATE)) / RATE
    arrives = rng.random(len(time)) < (time / 0.04) ** 2 + 0.02
    response = rng.standard_normal(len(time)) * arrives * gain(-60 * time / reverberation)
    response *= gain(-direct_db) / np.linalg.norm(response)
    response[0] = 1
    return response / np.linalg.norm(response)


class Room:
    """`echo_db` is the echo's level against the user's, or `None` for headphones."""

    def __init__(self, rng, echo_db):
        self.rng = rng
        self.echo_db = echo_db
        self.microphone_db = rng.uniform(-12, 6)
        self.delay = rng.uniform(0.02, 0.2)
        self.drift = rng.choice([0, rng.uniform(-100e-6, 100e-6)])
        self.clips = rng.random() < 0.5
        self.noise_slope = rng.uniform(0, 0.5)  # From white to pink.
        reverberation = rng.uniform(0.2, 0.6)
        self.speaker = impulse_response(rng, reverberation, direct_db=rng.uniform(-5, 10))
        self.mouth = impulse_response(rng, reverberation, direct_db=rng.uniform(3, 20))

    def noise(self, length):
        spectrum = np.fft.rfft(self.rng.standard_normal(length))
        spectrum /= np.maximum(np.fft.rfftfreq(length, 1 / RATE), 50) ** self.noise_slope
        noise = np.fft.irfft(spectrum, length)
        return noise * gain(NOISE_DB) / noise.std()

    def echo(self, played):
        if self.echo_db is None:
            return np.zeros_like(played)
        if self.clips:  # At about the loudest 1% of samples.
            played = played.clip(-3 * gain(PLAYED_DB), 3 * gain(PLAYED_DB))
        late = np.pad(played, (round(self.delay * RATE), BLOCK))
        if self.drift:
            late = soxr.resample(late, RATE, RATE * (1 + self.drift))
        return convolve(late[: len(played)], self.speaker) * gain(
            USER_DB + self.echo_db - PLAYED_DB
        )


@dataclass
class Call:
    room: Room
    seconds: float
    replies: list = field(default_factory=list)
    """What the speaker is given: (start, sound at 0 dB)."""
    sounds: list = field(default_factory=list)
    """What the user says or does: (start, sound at 0 dB for the user's usual level)."""

    def __post_init__(self):
        length = round(self.seconds * RATE) // BLOCK * BLOCK
        self.played = (track(self.replies, length) * gain(PLAYED_DB)).clip(-1, 1)
        self.speaking = track([(at, np.ones(len(s))) for at, s in self.replies], length) > 0
        user = convolve(track(self.sounds, length), self.room.mouth) * gain(USER_DB)
        self.near = user + self.room.noise(length)

    def microphone(self, played):
        sound = (self.near + self.room.echo(played)) * gain(self.room.microphone_db)
        return sound.clip(-1, 1).astype(np.float32)

    def run(self, listener, *, obey):
        """Return (time, cue) pairs. With `obey`, a reply follows the cues as in a live call."""
        played, speaking = self.played.copy(), self.speaking.copy()
        mic = self.microphone(played)
        heard = []
        for end in range(BLOCK, len(mic) + 1, BLOCK):
            block = slice(end - BLOCK, end)
            cues = listener.feed(mic[block], played[block], model_speaking=speaking[end - 1]).cues
            for cue in cues:
                heard.append((end / RATE, cue))
                volume = {Duck: DUCK_GAIN, Pause: 0, Restore: 1, SpeechStart: 0}.get(type(cue))
                if obey and volume is not None and speaking[end - 1]:
                    rest = slice(end, end + np.append(speaking[end:], False).argmin())
                    played[rest] = self.played[rest] * volume
                    speaking[rest] = not isinstance(cue, SpeechStart)
                    mic = self.microphone(played)
        return heard


def track(sounds, length):
    mixed = np.zeros(length, np.float32)
    for start, sound in sounds:
        place = mixed[round(start * RATE) :][: len(sound)]
        place += sound[: len(place)]
    return mixed
