"""What only a real model can show: that what we tell it is something that it can use."""

import asyncio
import signal

import pytest

from antiphon.audio import FileAudio
from antiphon.live import LOCAL_MODEL, Agent, Compaction, Endpoint, Fallback, Store, connect
from antiphon.server import LiveServer
from antiphon.server.local import LocalModel
from support.command import ANTIPHON, python
from support.local import spoken

pytestmark = [pytest.mark.real, pytest.mark.timeout(1500)]  # The first run downloads the models.

BRIEF = Agent("You are a helpful assistant. Answer in one short sentence.", model=LOCAL_MODEL)
# Left to itself, the model may know the story and still call its hero only by name.
STORYTELLER = (
    "You are a storyteller. Whenever you name a character, say what they are, as in 'Tom the cat'."
)


async def test_a_fact_outlasts_a_go_away_a_refused_handle_and_a_restart(tmp_path):
    store, events, question = Store(tmp_path / "store.db"), [], "What is my dog called?"
    async with LocalModel() as model, LiveServer(model, real_time=False) as server:
        async with connect(BRIEF, server.endpoint, store=store, on_event=events.append) as session:
            await session.send_and_wait("My dog is called Biscuit.")
            server.go_away()
            await session.wait_for("Connecting")
            answers = [await session.send_and_wait(question)]
            server.refuse_handles()
            server.drop()
            answers.append(await session.send_and_wait(question))
        # Another server, so that only the store can know.
        async with (
            LiveServer(model, real_time=False) as other,
            connect(BRIEF, other.endpoint, store=store, session_id=session.id) as session,
        ):
            answers.append(await session.send_and_wait(question))
    assert [event.resumed for event in events if event.type == "reconnected"] == [True, False]
    assert all("biscuit" in turn.text.lower() for turn in answers), [t.text for t in answers]


async def test_the_story_is_remembered_through_a_summary_that_is_shorter():
    compaction = Compaction(background_threshold=0.05, blocking_threshold=0.1)
    agent, events = Agent(STORYTELLER, model=LOCAL_MODEL, compaction=compaction), []
    compacted = asyncio.Event()
    async with (
        LocalModel() as model,
        LiveServer(model, real_time=False) as server,
        connect(agent, server.endpoint, on_event=events.append) as session,
    ):
        session.on(lambda event: event.type == "compaction_completed" and compacted.set())
        await session.send_and_wait("Tell me a story about a dragon.")
        await session.send_and_wait("Tell me more about the dragon's castle.")
        await compacted.wait()
        await session.send_and_wait("Tell me about the treasure.")
        answer = await session.send_and_wait("What was the story about?")
    started, completed = [event for event in events if event.type.startswith("compaction")][:2]
    assert started.conversation_tokens > 0 and completed.tokens_used.input_tokens > 0
    assert all(
        f"<{tag}>" in completed.summary for tag in ("checkpoint_title", "overview", "history")
    )
    replaced = sum(len(turn.user_text + turn.text) for turn in session.turns[:2])
    assert len(completed.summary) < replaced, completed.summary
    assert "dragon" in completed.summary.lower()
    assert "dragon" in answer.text.lower()


@pytest.mark.parametrize(("first", "second"), [("gemini", "openai"), ("openai", "gemini")])
async def test_a_spoken_call_outlives_its_server_on_the_other_protocol(first, second):
    fact, question = await spoken("My dog is called Biscuit.", "What is the name of my dog?")
    audio, events = FileAudio(), []

    async def answer_to(speech):
        audio.speak(speech)
        await audio.wait_input_ended()
        await session.wait_quiet()
        return session.turns[-1]

    async with (
        python(*ANTIPHON, "serve", "--port", 0, patience=1400) as doomed,
        LocalModel() as model,
        LiveServer(model, protocol=second) as spare,
    ):
        endpoint = Endpoint((await doomed.expect("Listening")).split()[-1], protocol=first)
        fallbacks = [Fallback(spare.endpoint, model=LOCAL_MODEL)]
        options = {"fallbacks": fallbacks, "audio": audio, "on_event": events.append}
        async with connect(BRIEF, endpoint, **options) as session:
            await answer_to(fact)
            doomed.process.send_signal(signal.SIGKILL)
            turn = await answer_to(question)  # which is spoken while neither server has the call
    assert [event.endpoint for event in events if event.type == "failed_over"] == [spare.url]
    assert "dog" in turn.user_text.lower() and "biscuit" in turn.played_text.lower(), session.turns
