import asyncio
import json
import random
import stat

import numpy as np
import pytest
import soundfile

from antiphon.live import ConfigurationError, events
from antiphon.live.recording import Recorder, recorder
from antiphon.live.recording.files import Files
from antiphon.server.recording import Close, load
from support.speech import pcm, speech
from support.stored import HOSTILE, SETTINGS, full_disk

SETUP = b'{"setup": {"model": "models/m"}}'


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def recording(folder, clock=None, emit=pytest.fail):
    return Recorder(folder, clock or Clock(), emit)


async def test_the_three_tracks_hold_exactly_what_was_given(tmp_path):
    mic, played = speech()[:16_000], speech("reply")[:16_000]
    async with recording(tmp_path) as tap:
        for start in range(0, 16_000, 160):
            block = mic[start : start + 160].copy()
            tap.sound(block, pcm(block / 2), played[start : start + 160])
            block[:] = 0  # a device uses its buffer again
    for name, sound in {"mic": mic, "clean": mic / 2, "played": played}.items():
        samples, rate = soundfile.read(tmp_path / f"{name}.wav", dtype="int16")
        assert (samples.tobytes(), rate) == (pcm(sound), 16_000)


def test_every_file_is_whole_after_a_flush_without_a_close(tmp_path):
    files = Files(tmp_path, 0)
    assert soundfile.info(tmp_path / "mic.wav").frames == 0
    files.sound(0.01, *[bytes(320)] * 3)
    files.event(events.Idle(at=1))
    files.flush()
    assert (tmp_path / "played.wav").read_bytes()[40:44] == (320).to_bytes(4, "little")
    assert lines(tmp_path / "events.jsonl") == [{"type": "idle", "at": 1, "turn_id": None}]
    files.close()


async def test_the_server_can_replay_connections_that_follow_one_another(tmp_path):
    clock = Clock()
    async with recording(tmp_path, clock) as tap:
        for clock.now in 2.0, 10.0:
            tap.frame("client", SETUP)
            clock.now += 0.25
            tap.frame("server", b'{\n  "setupComplete": {}\n}\n')
            tap.frame("server", b"<html>\xff")
            tap.socket_closed(1011, "Internal error")
    expected = [
        (0.25, {"setupComplete": {}}),
        (0, "<html>\ufffd"),
        (0, Close(1011, "Internal error")),
    ]
    recorded = load(tmp_path / "wire.jsonl")
    assert [[(cue.pause, cue.frame) for cue in each.cues] for each in recorded] == [expected] * 2


async def test_no_handle_or_key_is_written_but_a_tools_own_words_are(tmp_path):
    setup = {
        "sessionResumption": {"handle": "SECRET-one"},
        "tools": [{"retrieval": {"authConfig": {"apiKeyConfig": {"apiKeyString": "SECRET-key"}}}}],
    }
    async with recording(tmp_path) as tap:
        tap.frame("client", json.dumps({"setup": setup}).encode())
        tap.frame("server", b'{"sessionResumptionUpdate": {\n"newHandle": "SECRET-two"}}')
        tap.frame("server", b'{"sessionResumptionUpdate": {"newHandle": "SECRET-cut')
        tap.frame("server", b'{"toolCall": {"functionCalls": [{"args": {"handle": "@ada"}}]}}')
        tap.socket_closed(1008, "session SECRET-one not found")
        tap.handle(events.Reconnecting("session SECRET-one not found", at=0))
        tap.handle(events.HandleUpdated("SECRET-two", SETTINGS, at=0))
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"SECRET" not in written
    assert b'"handle":"@ada"' in written


async def test_any_text_and_any_frame_can_be_written(tmp_path):
    async with recording(tmp_path) as tap:
        tap.handle(events.TextSent(HOSTILE, at=0))
        for frame in b"", b"[1]", b'{"setup": 3}', b'{"a":' * 500 + b"1" + b"}" * 500:
            tap.frame("server", frame)
    assert lines(tmp_path / "events.jsonl")[0]["text"] == HOSTILE
    assert len(lines(tmp_path / "wire.jsonl")) == 4


def test_any_mangled_frame_is_one_line_of_json(tmp_path):
    whole = [SETUP, b'{"sessionResumptionUpdate": {"newHandle": "abcdefgh", "more": [{}, 1e9]}}']
    scraps = [b"", b'"', b"\\", b"\n", b"\xff", b"[", b"}", b"\\ud800", b"9" * 30, b"null"]
    chance, files = random.Random(0), Files(tmp_path, 0)
    for _ in range(2000):
        frame = bytearray(chance.choice(whole))
        place = chance.randrange(len(frame))
        frame[place : place + chance.randrange(4)] = chance.choice(scraps)
        files.frame(0, chance.choice(["client", "server"]), bytes(frame))
    files.close()
    assert len(lines(tmp_path / "wire.jsonl")) == 2000


async def test_files_are_private_and_never_overwritten(tmp_path):
    folder = tmp_path / "calls" / "monday"
    async with recording(folder) as tap:
        tap.handle(events.Idle(at=1))
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    with pytest.raises(ConfigurationError, match="already holds a recording"):
        await recording(folder).__aenter__()
    with pytest.raises(ConfigurationError, match="Cannot record to"):
        await recording(folder / "mic.wav").__aenter__()
    assert len(lines(folder / "events.jsonl")) == 1


async def test_a_full_disk_ends_the_recording_with_one_problem(tmp_path):
    emitted = asyncio.Queue()
    second = np.zeros(16_000, np.float32)
    async with recording(tmp_path, emit=emitted.put_nowait) as tap:
        with full_disk(room=10_000):
            tap.sound(second, pcm(second), None)
            problem = await emitted.get()
        tap.sound(second, pcm(second), None)
    assert (problem.code, emitted.empty()) == ("recording_stopped", True)
    assert soundfile.info(tmp_path / "mic.wav").frames <= 16_000


async def test_a_stalled_disk_cannot_fill_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_PENDING_BYTES", 10 * recorder.ENTRY_BYTES)
    emitted = []
    async with recording(tmp_path, emit=emitted.append) as tap:
        for second in range(100):
            tap.handle(events.Idle(at=second))
    assert [event.code for event in emitted] == ["recording_stopped"]
    assert [line["at"] for line in lines(tmp_path / "events.jsonl")] == list(range(10))
