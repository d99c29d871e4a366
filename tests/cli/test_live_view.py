"""The live view, driven by Textual's pilot, on a real session in its own thread."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from antiphon.audio import FileAudio
from antiphon.cli.conversation import Conversation
from antiphon.cli.views import widgets
from antiphon.cli.views.live import LiveView
from antiphon.live import (
    Agent,
    Interrupted,
    ModelTranscript,
    PlaybackPaused,
    PlaybackRestored,
    TranscriptWithdrawn,
    Turn,
    TurnCompleted,
    UserTranscript,
    connect,
)
from antiphon.tools import tool
from support.command import write_wav
from support.directed import AGENT_FILE, script
from support.speech import speech


@tool(confirm=True)
def erase(name: str) -> str:
    """Erase a file."""
    print("Erasing", name)
    return "Erased."


class Screen:
    def __init__(self, pilot, conversation):
        self.app, self._pilot = pilot.app, pilot
        self.conversation = conversation

    async def press(self, *keys):
        """The caller waits for what the keys should bring about."""
        for key in keys:
            self.app.simulate_key(key)
            await self._pilot.pause(0)

    async def press_and_settle(self, *keys):
        """For keys that should do nothing. After each, the pilot waits up to 2 s for quiet."""
        await self._pilot.press(*keys)

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    async def until(self, condition):
        try:
            async with asyncio.timeout(30):
                while not condition():
                    await self._pilot.pause(0.03)
        except TimeoutError:
            raise AssertionError(self.text) from None

    async def shows(self, text):
        await self.until(lambda: text in self.text)


@asynccontextmanager
async def live_view(server, *, agent=None, detection="client", microphone=None, size=(100, 30)):
    conversation = Conversation(agent and agent.name)

    async def converse():
        async with connect(
            agent or Agent(tools=[erase], turn_detection=detection),
            server.endpoint,
            audio=FileAudio(microphone),
            approve=conversation.approve,
            on_event=conversation.on_event,
        ) as session:
            conversation.attach(session)
            await session.wait_closed()

    app = LiveView(conversation, where="[b]model", push_to_talk=detection == "manual")
    with conversation.running(converse()):
        try:
            async with app.run_test(size=size) as pilot:
                await (screen := Screen(pilot, conversation)).until(lambda: conversation.session)
                yield screen
        finally:
            # Not by leaving the block, which would stop this loop, and so the server.
            conversation.hang_up()
            await server.wait_until(lambda: not server.connections[-1].open)


async def test_a_typed_turn_its_reply_and_the_gauges_are_shown_as_text(scripted_server):
    scripted_server.say("[red]Hi[/]\x1b[2J" + " and on" * 100)
    async with live_view(scripted_server) as screen:
        await screen.press("t")
        await screen.until(lambda: screen.app.query_one("Input").has_focus)
        await screen.press("m", "q", "enter")
        await screen.shows("ModelSpeaking")
        await screen.until(lambda: screen.app.query_one("#speaker").share > 0.3)
        await screen.press("i")
        await screen.until(lambda: "none yet" not in screen.text)
        delay = screen.conversation.session.turns[0].timing.delay
        for text in (
            "You     mq",
            r"[red]Hi[/]\x1b[2J",
            "[b]model",
            "● connected",
            f"{delay:.2f} s",
        ):
            await screen.shows(text)
        await screen.press("q")
        await screen.until(lambda: screen.app.return_code is not None)
        assert screen.app.return_code == 0


async def test_agents_prompts_and_what_a_guard_stopped_are_shown_as_text(scripted_server):
    exec(AGENT_FILE, defined := {})
    script(scripted_server)

    async def call(session):
        for text in ("My bill", "My card?"):
            await session.wait_quiet()
            await session.send_and_wait(text)

    async with live_view(scripted_server, agent=defined["agent"], size=(100, 40)) as screen:
        screen.conversation.do(call)
        for text in (
            "[b]billing  I cannot.",
            "desk        Recorded.",
            "You         My bill",
            "Handed from desk to [b]billing.",
            "[b]billing  Bills.",
            "Guard       Stopped the reply (no_cards refused it): “It is <u>4111</u>.”",
            "Prompt      Say that you <i>cannot</i>.",
        ):
            await screen.shows(text)
        assert screen.text.count("You  ") == 2


async def test_the_unheard_part_of_a_cut_reply_is_struck_through(scripted_server):
    scripted_server.say("First " + "and on " * 70 + "last")
    async with live_view(scripted_server, size=(50, 24)) as screen:
        screen.conversation.do(lambda session: session.send_text("Go"))
        await screen.shows("ModelSpeaking")
        await screen.press("i")
        await screen.shows("interrupted")
        turn = screen.conversation.session.turns[0]
        struck = " ".join(s.text for strip in screen.strips for s in strip if s.style.strike)
        assert struck.split() == turn.text.removeprefix(turn.played_text).split() != []


async def test_a_pause_is_shown_while_it_lasts_and_then_with_its_verdict(scripted_server):
    async with live_view(scripted_server) as screen:
        tell = screen.conversation.on_event
        tell(ModelTranscript("One two three", at=0, turn_id=1))
        tell(PlaybackPaused(at=1, turn_id=1))
        await screen.shows("━ paused")
        tell(PlaybackRestored("backchannel", at=1.8, turn_id=1))
        await screen.shows("Paused  0.8 s for a backchannel")
        await screen.until(lambda: "━ paused" not in screen.text)
        tell(Interrupted("speech", at=3, turn_id=1))
        turn = Turn(id=1, text="One two three", played_text="One", interrupted=True)
        tell(TurnCompleted(turn, at=3, turn_id=1))
        await screen.shows("One two three interrupted by speech")


async def test_words_that_are_withdrawn_leave_the_screen(scripted_server):
    async with live_view(scripted_server) as screen:
        screen.conversation.on_event(UserTranscript("Call Ada", at=0, turn_id=1))
        await screen.shows("Call Ada")
        screen.conversation.on_event(TranscriptWithdrawn("user", at=0, turn_id=1))
        screen.conversation.on_event(UserTranscript("Call Ava", at=0, turn_id=1))
        await screen.shows("You     Call Ava")


async def test_keys_allow_and_refuse_calls(scripted_server):
    scripted_server.call("erase", name="a")
    scripted_server.call("erase", name="b")
    async with live_view(scripted_server) as screen:
        await screen.press_and_settle("y")  # With nothing asked, this approves nothing later.
        screen.conversation.do(lambda session: session.send_text("Go"))
        for name, key, outcome in (("a", "y", '"Erased."'), ("b", "n", "refused")):
            await screen.shows(f'Allow erase(name="{name}")?')
            await screen.shows(f'erase(name="{name}") → pending')
            await screen.until(lambda: screen.app.query_one("CallToApprove").seen)
            await screen.press(key)
            await screen.shows(f'erase(name="{name}") → {outcome}')
        await screen.until(lambda: "Allow" not in screen.text)
        assert "Erasing a" in screen.text and "Erasing b" not in screen.text


def question_on(screen):
    """What is inside the question's frame, and the frame."""
    return screen.text[screen.text.find("╭") :]


def lines_left(screen):
    found = re.search(r"↓ (\d+)", question_on(screen))
    return int(found[1]) if found else 0


@pytest.mark.parametrize(
    ("size", "key"),
    [((80, 24), "pagedown"), pytest.param((40, 12), "down", marks=pytest.mark.long)],
)
async def test_all_of_a_long_call_can_be_read_before_it_is_allowed(scripted_server, size, key):
    parts = [f"part{number:03}" for number in range(size[0] * size[1] // 8)]
    scripted_server.call("erase", name=" ".join(parts))
    scripted_server.call("erase", name=" ".join(parts).upper())
    async with live_view(scripted_server, size=size) as screen:
        screen.conversation.do(lambda session: session.send_text("Go"))
        await screen.shows("Allow erase")
        await screen.until(lambda: "↓" in question_on(screen))
        await screen.press_and_settle("y")  # Too early: its end has not been shown.
        read = question_on(screen)
        while "↓" in question_on(screen):
            left = lines_left(screen)
            await screen.press(key)
            await screen.until(lambda left=left: lines_left(screen) < left)
            read += question_on(screen)
        assert all(part in read for part in parts)
        await screen.press_and_settle("y", "y")  # The second is not for a call nobody has read.
        await screen.shows('Allow erase(name="PART000')
        await screen.press("n")
        session = screen.conversation.session
        await screen.until(lambda: session.turns)
        assert [call.status for call in session.turns[0].tool_calls] == ["completed", "refused"]


async def test_a_call_hides_nothing_in_characters_of_no_width(scripted_server):
    scripted_server.call("erase", name="a\u200b\U000e0041")
    async with live_view(scripted_server) as screen:
        screen.conversation.do(lambda session: session.send_text("Go"))
        await screen.shows(r'Allow erase(name="a\u200b\U000e0041")?')


async def test_space_talks_and_m_mutes(scripted_server, tmp_path):
    voice = write_wav(tmp_path / "voice.wav", *[speech("reply")] * 8)
    scripted_server.hear("Hello there")
    async with live_view(scripted_server, detection="manual", microphone=voice) as screen:
        await screen.press("space")
        await screen.shows("UserSpeaking")
        await screen.until(lambda: screen.app.query_one("#microphone").share > 0.3)
        await screen.press("space")
        await screen.shows("You     Hello there")
        await screen.press("m")
        await screen.shows("muted")
        assert screen.conversation.session.muted
        await screen.press("m")
        await screen.until(lambda: "muted" not in screen.text)


async def test_the_link_and_a_long_transcript_are_kept_up_with(scripted_server, monkeypatch):
    monkeypatch.setattr(widgets, "MAX_ENTRIES", 10)
    async with live_view(scripted_server, size=(60, 16)) as screen:
        scripted_server.delay_setup(float("inf"))
        scripted_server.drop()
        await screen.shows("● reconnecting")
        for number in range(1, 16):
            turn = Turn(id=number, user_text=f"Turn {number}")
            screen.conversation.on_event(TurnCompleted(turn, at=0))
        await screen.shows("Turn 15")
        await screen.until(lambda: len(screen.app.query("Exchange")) == 10)
