"""Carries out `antiphon talk`: picks the agent, the other end, the store and the view.

The local models can take a minute to load, so the agent's file, the input and the store are checked
first. From then on two threads run: `_converse` is the session's, and the view has the main one.
"""

import asyncio
import os
import shlex
import sys
from contextlib import AsyncExitStack, redirect_stdout, suppress
from dataclasses import replace
from importlib.util import find_spec

from ..audio import Audio, DeviceAudio, FileAudio
from ..audio.file_reader import read_blocks
from ..live import (
    LOCAL_MODEL,
    Agent,
    ConfigurationError,
    Session,
    SessionClosed,
    Store,
    connect,
)
from ..live.agent import detection_of
from ..live.endpoint import address_of
from ..models import progress
from ..server.local.fallback import LOADING, endpoint_or_none, local_server
from ..tools import approve_all
from ..vad import ClientDetection, ManualDetection, ServerDetection
from .agent_file import load_agent
from .conversation import Conversation
from .errors import UsageError
from .mixed_audio import MicrophoneToFile
from .talk_options import Options
from .views.console import LineConsole, View
from .views.json_lines import JsonView
from .views.plain import PlainView

_END_OF_INPUT = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
_DETECTIONS = {"client": ClientDetection, "server": ServerDetection, "manual": ManualDetection}


def run(options: Options) -> None:
    view = JsonView(sys.stdout) if options.json else PlainView(sys.stdout)
    live = not (options.json or options.scripted or options.text) and _can_draw()
    # What the agent's own code prints must not end up among the JSON.
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        _Talk(options, view).run(live=live)


class _Talk:
    def __init__(self, options: Options, view: View) -> None:
        """Wrong input is refused here, before models load or anything is written."""
        self._options = options
        self._view = view
        self._endpoint = endpoint_or_none(options.url, options.protocol)
        agent, self._redact, _ = load_agent(options.agent_file)
        self._agent = _adapted(agent, options, local=self._endpoint is None)
        self._conversation = Conversation(self._agent.name)
        self._detection = detection_of(self._agent)
        self._listens = not (options.scripted or options.text)
        self._pushes = isinstance(self._detection, ManualDetection) and self._listens
        self._store = _store(options)
        self._session_id = _session_id(options, self._store)
        if options.input and not options.input.is_fifo():  # A pipe can be read only once.
            next(read_blocks(options.input))

    def run(self, *, live: bool) -> None:
        conversation = self._conversation
        if self._endpoint is None:
            self._view.note(LOADING)
        with conversation.running(self._converse(live=live)):
            if live:
                self._draw()
            else:
                LineConsole(
                    conversation, self._view, typing=self._listens, push_to_talk=self._pushes
                ).run()
        if self._store and conversation.session and conversation.session.turns:
            id = shlex.quote(conversation.session.id)
            self._view.note(f"To go on with this conversation: --session {id}")

    def _draw(self) -> None:
        from .views.live import LiveView, stray_output_held

        # Until then the terminal is needed for a download's progress, or for an error.
        if self._conversation.wait_connected() and (session := self._conversation.session):
            where = "Local models"
            if self._endpoint:
                where = f"{session.model} at {address_of(self._endpoint).split('/')[2]}"
            view = LiveView(self._conversation, where=where, push_to_talk=self._pushes)
            with stray_output_held():
                view.run()
            if view.return_code:
                sys.exit(1)  # Textual has said what went wrong.

    async def _converse(self, *, live: bool) -> None:
        options, conversation = self._options, self._conversation
        audio = _audio(options)
        async with AsyncExitStack() as stack:
            if (endpoint := self._endpoint) is None:
                serving = local_server(self._agent, options.protocol or "gemini")
                endpoint = await stack.enter_async_context(serving)
            # The turn models and the local voice are fetched while the view has the terminal.
            stack.enter_context(progress.told_to(conversation.note))
            connecting = connect(
                self._agent,
                endpoint,
                audio=audio,
                text_only=options.text,
                approve=approve_all if options.yes else conversation.approve,
                store=self._store,
                session_id=self._session_id,
                record=options.record,
                redact=self._redact,
                on_event=conversation.on_event,
            )
            session = await stack.enter_async_context(connecting)
            conversation.attach(session)
            if self._store:
                conversation.note(f"Saving to {self._store.location} (--no-store saves nothing).")
            if self._listens:
                conversation.note(_invitation(push_to_talk=self._pushes, live=live))
            else:
                with suppress(SessionClosed):  # A tool may end the conversation sooner.
                    if isinstance(audio, FileAudio):
                        await self._play_input(session, audio)
                    await self._type_turns(session)
                await session.close()
            await session.wait_closed()

    async def _play_input(self, session: Session, audio: FileAudio) -> None:
        if self._options.input and isinstance(self._detection, ManualDetection):
            await session.start_utterance()
            await audio.wait_input_ended()
            await session.end_utterance()
        elif self._options.input:
            await audio.wait_input_ended()
            await asyncio.sleep(_time_to_notice(self._detection))
        await session.wait_quiet()
        if self._options.input and not self._conversation.heard_speech:
            self._conversation.note(f"No speech was heard in {self._options.input}.")

    async def _type_turns(self, session: Session) -> None:
        """Each after the reply to the last, so that lines from a pipe cut nothing."""
        await session.wait_quiet()
        for text in self._options.say:
            await session.send_and_wait(text)
            await session.wait_quiet()
        if self._options.scripted:
            return
        if os.isatty(0):
            self._conversation.note(f"Type a line. {_END_OF_INPUT} hangs up.")
        while (line := await self._conversation.next_line()) is not None:
            try:
                await session.send_and_wait(line)
            except ConfigurationError as error:  # one line too long is no reason to hang up
                self._conversation.note(str(error))
            await session.wait_quiet()


def _time_to_notice(detection: object) -> float:
    """How long after a file's end its last word may still open a turn."""
    return (detection.silence or 1.0) + 2.0 if isinstance(detection, ServerDetection) else 0.4


def _invitation(*, push_to_talk: bool, live: bool) -> str:
    if push_to_talk:
        return f"Press {'Space' if live else 'Enter'} to talk, and again to send."
    return "Listening." if live else "Listening. Speak, or type a line. Ctrl-C hangs up."


def _can_draw() -> bool:
    terminal = all(map(os.isatty, (0, 1, 2))) and os.environ.get("TERM") != "dumb"
    return terminal and find_spec("textual") is not None


def _adapted(agent: Agent, options: Options, *, local: bool) -> Agent:
    if model := options.model or (LOCAL_MODEL if local else None):
        agent = replace(agent, model=model)
    # An agent's own settings for the chosen kind of detection are kept.
    kind = options.turn_detection
    if kind and type(detection_of(agent)) is not _DETECTIONS[kind]:
        agent = replace(agent, turn_detection=kind)
    detection = detection_of(agent)
    if (
        (options.text or options.say)
        and not options.input
        and isinstance(detection, ClientDetection)
    ):
        agent = replace(agent, turn_detection=replace(detection, models=False))  # nobody speaks
    return agent


def _store(options: Options) -> Store | None:
    if options.no_store:
        return None
    return Store.default() if options.store is None else Store(options.store)


def _session_id(options: Options, store: Store | None) -> str | None:
    if store is None:
        return None
    latest = store.latest()  # This also refuses a file that is no store.
    if options.session is not None:
        return store.read(options.session).id
    if options.resume and latest is None:
        raise UsageError(f"There is no conversation to continue in {store.location}.")
    return latest if options.resume else None


def _audio(options: Options) -> Audio | None:
    if options.text:
        return None
    if options.scripted:
        return FileAudio(options.input, options.output, aloud=options.output is None)
    devices = DeviceAudio(options.microphone, options.speaker)
    return MicrophoneToFile(devices, options.output) if options.output else devices
