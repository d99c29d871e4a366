"""The calls that each row of the report is measured on."""

import numpy as np
import soxr
from corpus import RATE, active_level
from room import BLOCK, USER_DB, Call, Room, gain, track

from antiphon.audio.samples import from_mulaw, to_mulaw


def nobody_speaks(corpus, rng):
    """A cold start and three replies, with the room's tail between them."""
    for echo_db in (-20, -10, 0, 6) * 10:
        replies = [(0.5 + 9.5 * index, corpus.reply(rng, 8)) for index in range(3)]
        yield Call(Room(rng, echo_db), 29, replies)


def late_echoes(corpus, rng, delay, repeats):
    """A cold start and a second reply, on a wireless speaker or a long phone line.

    Every third call opens with only a word or two, whose echo may come after they have ended.
    """
    for index, echo_db in enumerate((-20, -10, 0, 6) * repeats):
        room = Room(rng, echo_db)
        room.delay = rng.uniform(*delay)
        first = 4 if index % 3 else rng.uniform(0.3, 1)
        replies = [(0.5, corpus.reply(rng, first)), (first + 3, corpus.reply(rng, 3))]
        yield (PhoneCall if index // 4 % 2 else Call)(room, first + 7 + room.delay, replies)


class PhoneCall(Call):
    """Both directions pass through 8 kHz mu-law."""

    def microphone(self, played):
        return self.line(super().microphone(self.line(played)))

    @staticmethod
    def line(sound):
        narrow = from_mulaw(to_mulaw(soxr.resample(sound, RATE, 8_000)))
        return soxr.resample(narrow, 8_000, RATE)


def barge_ins(corpus, rng, echo_db, earliest, repeats):
    """Each utterance over a first reply, half of them at the `earliest` second of it.

    `echo_db` is a range, or `None` for headphones.
    """
    for voice, onset in corpus.onsets * repeats:
        room = Room(rng, rng.uniform(*echo_db) if echo_db else None)
        at = 0.5 + earliest + rng.choice([0, rng.uniform(0, 4)])
        reply = corpus.reply(rng, at + 1, user=voice)
        yield Call(room, at + 1.1, [(0.5, reply)], [(at, voice.utterance(onset, 1.5))])


def noises(corpus, rng, kind):
    """Whole clips, most of which hold several coughs, knocks or claps, over a reply."""
    for clip in corpus.noises[kind]:
        for louder_db, echo_db in ((-6, -20), (0, None), (0, -10), (6, 0), (6, None), (6, -15)):
            seconds = 4 + len(clip) / RATE
            replies = [(0.5, corpus.reply(rng, seconds))]
            yield Call(Room(rng, echo_db), seconds, replies, [(3.5, clip * gain(louder_db))])


def utterances(corpus, rng, louder_db):
    """Every utterance with nothing playing, over and over until a round begins after 5 min."""
    spoken = [voice.utterance(onset, 1.5) * gain(louder_db) for voice, onset in corpus.onsets]
    rounds = 2 + 300 // (4 * len(spoken))
    sounds = [(1 + 4 * index, sound) for index, sound in enumerate(spoken * rounds)]
    return Call(Room(rng, None), 1 + 4 * len(sounds), [], sounds)


def empty_rooms(rng):
    """Nobody speaks. A fan of some loudness runs for 8 s."""
    for louder_db in (0, 10, 20, 30, 40) * 4:
        room = Room(rng, None)
        fan = room.noise(8 * RATE) * gain(louder_db - USER_DB)
        yield Call(room, 15, [], [(4, fan)])


class Recording(Call):
    """A real microphone and its loopback. What was played cannot be ducked or cut."""

    def __init__(self, mic, played, sounds=()):
        length = min(len(mic), len(played)) // BLOCK * BLOCK
        self.mic = mic[:length] + track(sounds, length)
        self.played, self.speaking = played[:length], np.ones(length, bool)
        self.replies, self.sounds = [(0, played)], sounds

    def run(self, listener, *, obey):
        return super().run(listener, obey=False)

    def microphone(self, played):
        return self.mic


def recorded(corpus, scenario):
    return (Recording(*pair) for name, pair in corpus.recordings.items() if scenario in name)


def over_recorded_echo(corpus, rng, echo):
    for voice, onset in corpus.onsets:
        at = rng.uniform(3.7, 9)  # The recording's speaker begins at 1.1 s.
        utterance = voice.utterance(onset, 1.5) * active_level(echo.mic)
        yield Recording(echo.mic[: round((at + 1.1) * RATE)], echo.played, [(at, utterance)])


def over_replies(corpus, rng, clips):
    """Each clip as loud as the user, on headphones and over echo at -20 and -10 dB."""
    for clip in clips:
        for echo_db in (None, -20, -10):
            at, sound = rng.uniform(3, 4), clip.sound[: round((clip.start + 3) * RATE)]
            seconds = at + len(sound) / RATE + 1.5
            replies = [(0.5, corpus.reply(rng, seconds))]
            yield clip, at + clip.start, Call(Room(rng, echo_db), seconds, replies, [(at, sound)])


def whole_turn(rng, clip):
    """With nothing playing. The clip has a room of its own already."""
    room = Room(rng, None)
    room.mouth = np.ones(1)
    return Call(room, len(clip.sound) / RATE + 2.5, [], [(0, clip.sound)])
