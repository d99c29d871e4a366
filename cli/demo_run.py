"""Carries out `antiphon demo`: a synthesised user, the real pipeline, and the files it leaves.

The chat model takes minutes to arrive on a new machine. So the conversation is then played twice:
at once, with a script in that model's place, and in full when it has come. Before each, the person
is told what is real.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from ..audio import FileAudio
from ..audio.file_reader import read_blocks
from ..audio.samples import MIC_RATE
from ..live import LOCAL_MODEL, Agent, Endpoint, Phase, Session, Turn, connect
from ..live.recording.files import CLOCK, EVENTS, TRACKS, WIRE
from ..models import progress
from ..models.errors import ModelError
from ..server import ServerError
from ..server.local.fallback import local_server
from ..vad import ClientDetection
from ..vad.shared_judge import judge_for, unavailable
from . import demo_speech as lines
from .conversation import Conversation
from .demo_download import Downloads
from .demo_script import miles_to_kilometers, with_recordings, with_speech_models
from .mixed_audio import VoiceOver
from .report import write_report
from .views.console import LineConsole
from .views.plain import PlainView

FOLDER = Path("antiphon-demo")
WAV = FOLDER / "conversation.wav"
_LISTENING_SECONDS = 1.2
"""How much of the story the synthesised user hears before a murmur, and before cutting in."""

_soundfile: Any = soundfile


AGENT = Agent(
    instructions="You are a friendly voice assistant. Answer questions in one short sentence.",
    tools=[miles_to_kilometers],
    model=LOCAL_MODEL,
)


def run(*, quick: bool, mic: bool) -> None:
    view = PlainView(sys.stdout, timeline=True)
    with suppress(KeyboardInterrupt):  # between the calls, as it ends one quietly too
        if quick:
            view.note(
                "SCRIPTED MODEL: its words and transcripts are fixed, and its voice is recorded."
            )
            view.note("The rest is real: the socket, the detectors, the tool and the playback.")
            demo = _Demo(view, mic=mic, turn_models=False)
            demo.play(with_recordings(demo.unheard))
        elif _chat_model_comes(view, mic=mic):
            view.note("REAL LOCAL MODELS: only the user is a recorded voice. Starting them.")
            _Demo(view, mic=mic).play(local_server(AGENT))


def _chat_model_comes(view: PlainView, *, mic: bool) -> bool:
    """If it is missing, play the call with a script meanwhile. False if the person has left."""
    try:
        if (downloads := Downloads.for_a_missing_chat_model()) is None:
            return True
        wanted = downloads.agree()
        voice, whisper = downloads.install_speech_models()
        view.note("SCRIPTED REPLIES: with no chat model yet, a script picks the agent's words")
        view.note("and its tool call. The user is a recorded voice. The rest is real: the")
        view.note("recognition, the agent's voice, the turn-taking, the barge-in and the tool.")
        # Not before the first reply, which would have to share the line with it.
        demo = _Demo(view, mic=mic, on_first_reply=downloads.begin_the_rest if wanted else None)
        with progress.told_to(demo.note):
            if not (demo.play(with_speech_models(voice, whisper)) and wanted):
                return False
            view.note("")
            view.note("The same call follows with the real chat model, as soon as that is here.")
            view.note("Ctrl-C stops, and the next run goes on with the download.")
        downloads.wait_for_the_rest()
    except ModelError as error:
        raise ServerError(f"{error} `antiphon demo --quick` needs no download.") from error
    return True


class _Demo:
    """One call."""

    def __init__(
        self,
        view: PlainView,
        *,
        mic: bool,
        turn_models: bool = True,
        on_first_reply: Callable[[], None] | None = None,
    ) -> None:
        self.unheard: list[str] = []
        """What the user has said, for a server that cannot recognise speech to take."""
        self._view = view
        self._mic = mic
        self._turn_models = turn_models
        self._on_first_reply = on_first_reply
        self._conversation = Conversation()
        self._audio = VoiceOver() if mic else FileAudio(aloud=True)
        self._speech = {
            line: np.concatenate(list(read_blocks(lines.clip_path(line))))
            for line in lines.USER_LINES
        }
        self._finished = False

    def note(self, text: str) -> None:
        """From any thread."""
        self._conversation.note(text)

    def play(self, server: AbstractAsyncContextManager[Endpoint]) -> bool:
        """False if the person hung up."""
        conversation, view = self._conversation, self._view
        with conversation.running(self._call(server)):
            LineConsole(conversation, view, typing=False).run()
        if session := conversation.session:
            view.note(_summary(session.turns))
            _mix_both_sides("clean.wav" if self._mic else "mic.wav")
            view.note(f"The call, both sides: {WAV}")
            view.note(f"Its timeline, for a browser: {write_report(FOLDER)}")
        return self._finished

    async def _call(self, server: AbstractAsyncContextManager[Endpoint]) -> None:
        conversation = self._conversation
        async with server as endpoint:
            for name in (*TRACKS, EVENTS, WIRE, CLOCK, WAV.name, "report.html"):
                (FOLDER / name).unlink(missing_ok=True)
            judged = self._turn_models and await _turn_models_load(conversation)
            agent = replace(AGENT, turn_detection=ClientDetection(models=judged))
            async with connect(
                agent, endpoint, audio=self._audio, record=FOLDER, on_event=conversation.on_event
            ) as session:
                conversation.attach(session)
                await self._act(session, murmurs=judged)
        self._finished = True

    async def _act(self, session: Session, *, murmurs: bool) -> None:
        await self._say(lines.QUESTION)
        if self._on_first_reply:
            await _reply_begins(session)
            self._on_first_reply()
        await session.wait_quiet()
        await asyncio.sleep(0.6)  # A person would take a breath.
        await self._say(lines.REQUEST)
        if await _reply_begins(session):
            if self._mic:
                self._conversation.note("Now talk over it.")
            else:
                await asyncio.sleep(_LISTENING_SECONDS)
                if murmurs:
                    await self._murmur()
                await asyncio.sleep(_LISTENING_SECONDS)
                await self._say(lines.INTERRUPTION)
        await session.wait_quiet()
        await asyncio.sleep(0.3)  # So that the last word leaves the speaker.

    async def _murmur(self) -> None:
        self._conversation.note("The user murmurs “mm-hm”, which should not stop the story.")
        self._audio.speak(self._speech[lines.MURMUR])
        await self._audio.wait_input_ended()
        await asyncio.sleep(0.8)  # For the verdict, and the words that are said again.

    async def _say(self, line: str) -> None:
        self.unheard.append(line)
        self._audio.speak(self._speech[line])
        await self._audio.wait_input_ended()


async def _turn_models_load(conversation: Conversation) -> bool:
    """A session would begin without them, if their first download took long."""
    if shared := judge_for(ClientDetection()):
        loaded = await asyncio.wrap_future(shared.loaded)
        if not isinstance(loaded, Exception):
            return True
        conversation.note(unavailable(loaded).message)
    return False


async def _reply_begins(session: Session) -> bool:
    """Wait until the reply is audible, or the turn has ended without one."""
    audible = asyncio.ensure_future(session.wait_for(Phase.MODEL_SPEAKING))
    quiet = asyncio.ensure_future(session.wait_quiet())
    try:
        await asyncio.wait([audible, quiet], return_when=asyncio.FIRST_COMPLETED)
    finally:
        audible.cancel()
        quiet.cancel()
        await asyncio.gather(audible, quiet, return_exceptions=True)
    return session.phase is Phase.MODEL_SPEAKING


def _summary(turns: Sequence[Turn]) -> str:
    calls = sum(len(turn.tool_calls) for turn in turns)
    cuts = sum(turn.interrupted for turn in turns)
    delays = ", ".join(f"{turn.timing.delay:.1f} s" for turn in turns if turn.timing.delay)
    counts = f"Turns: {len(turns)}. Tool calls: {calls}. Barge-ins: {cuts}."
    return f"{counts} Replies began after {delays}." if delays else counts


def _mix_both_sides(user_track: str) -> None:
    user, model = (_soundfile.read(FOLDER / name)[0] for name in (user_track, "played.wav"))
    length = min(len(user), len(model))
    _soundfile.write(WAV, np.clip(user[:length] + model[:length], -1, 1), MIC_RATE)
