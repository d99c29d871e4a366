"""Words are exported only when asked for, and then only as `redact` leaves them."""

import asyncio
from dataclasses import dataclass

import pytest

from antiphon.live import Agent, Event, Guard
from antiphon.live.tracing import held_words
from antiphon.server import Call, Speech
from antiphon.server.clock import on_virtual_time
from antiphon.tools import ToolError, tool
from support import peer
from support.either import STORY, Hotel, after, calling, speaker
from support.redacted import CARD, NUMBER, files_with_digits, no_cards
from support.speech import reply_pcm
from support.telemetry import CAPTURE, INFERENCE, TOOL, TURN, said, seconds

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
ASKED_FOR = "apricot", "bramble", "cherry", "damson", "elder", "fennel", "guava", "hazel"
NEVER = "juniper", "kumquat", "lychee", "medlar", "the-key-for"


async def talk_of_fruit(protocol, problems=()):
    async def pick(fruit: str) -> str:
        """Pick a bramble."""
        if fruit == "none":
            raise ToolError("No hazel.")
        if fruit == "bad":
            raise ValueError("juniper")
        return "elder"

    agent = Agent("Sell apricots.", tools=[pick], guards=[Guard(lambda text: "kumq" not in text)])
    async with calling(protocol, agent, trace=True, problems=problems) as line:
        line.server.say(*(Call("pick", {"fruit": each}) for each in ("damson", "none", "bad")))
        line.server.say("Here is fennel.")
        await line.ask("A cherry, please.")
        line.server.hear("And a guava.")
        line.server.say("Have a kumquat.")
        await line.speak()
        await line.settle()
        await line.session.add_context("They like lychees.")
        line.server.drop(1011, "Choked on a medlar.")
        await line.until("reconnected")
    return [event.handle for event in line.of("handle_updated") if event.handle]


@pytest.mark.parametrize(
    ("mode", "on_spans", "in_events"),
    [
        (None, False, False),
        ("NO_CONTENT", False, False),
        ("SPAN_ONLY", True, False),
        ("EVENT_ONLY", False, True),
        ("span_and_event", True, True),
    ],
)
@on_virtual_time
async def test_the_standard_switch_says_where_words_go(
    protocol, telemetry, monkeypatch, mode, on_spans, in_events
):
    if mode:
        monkeypatch.setenv(CAPTURE, mode)
    handles = await talk_of_fruit(protocol)
    assert {word in telemetry.span_text for word in ASKED_FOR} == {on_spans}
    assert {word in telemetry.event_text for word in ASKED_FOR} == {in_events}
    assert any(word in telemetry.text for word in ASKED_FOR) == (on_spans or in_events)
    assert [secret for secret in (*NEVER, *handles) if secret in telemetry.text] == []
    assert handles or protocol == "openai"


@on_virtual_time
async def test_an_unknown_value_of_the_switch_means_no_words(telemetry, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    await talk_of_fruit("openai", problems=["option_ignored"])
    assert not any(word in telemetry.text for word in ASKED_FOR)


@on_virtual_time
async def test_each_generation_has_its_own_messages(telemetry, with_words):
    async with calling("openai", Agent("Be brief.", tools=[Hotel().tool]), trace=True) as line:
        line.server.say("One moment.", Call("book", {"room": 7}))
        line.server.say("It is booked.")
        id = (await line.ask("A room.")).tool_calls[0].id
    user = {"role": "user", "parts": [{"type": "text", "content": "A room."}]}
    result = {"type": "tool_call_response", "id": id, "response": "REF-7"}
    inputs = [[user], [user, {"role": "tool", "parts": [result]}]]
    assert telemetry.words(INFERENCE, INPUT) == inputs
    [asking], [telling] = telemetry.words(INFERENCE, OUTPUT)
    assert asking == {
        "role": "assistant",
        "parts": [
            {"type": "text", "content": "One moment."},
            {"type": "tool_call", "id": id, "name": "book", "arguments": {"room": 7}},
        ],
        "finish_reason": "tool_call",
    }
    assert said([telling]) == "It is booked."
    assert telemetry.words(TOOL, "gen_ai.tool.call.arguments") == [{"room": 7}]
    assert telemetry.values(TOOL, "gen_ai.tool.call.result") == ["REF-7"]
    events, spans = telemetry.events("operation.details"), telemetry.spans(INFERENCE)
    assert [event.span_id for event in events] == [span.context.span_id for span in spans]
    assert [said(event.attributes[OUTPUT]) for event in events] == ["One moment.", "It is booked."]


@on_virtual_time
async def test_the_spaces_between_generations_move_no_letter_to_the_next(
    protocol, telemetry, with_words
):
    @tool(background=True)
    async def look(room: int) -> str:
        """Look at a room."""
        await asyncio.sleep(0.5)
        return "free"

    async with calling(protocol, Agent(tools=[look]), trace=True) as line:
        line.server.say("One moment.", Call("look", {"room": 7}), "Looking.")
        line.server.say("It is free.")
        await line.ask("A room.")
    outputs = telemetry.words(INFERENCE, OUTPUT)
    assert [*map(said, outputs)] == ["One moment. Looking.", "It is free."]


@on_virtual_time
async def test_a_generation_has_what_was_made_and_its_turn_what_was_heard(
    protocol, telemetry, with_words
):
    async with calling(protocol, audio=speaker(), trace=True) as line:
        line.server.say(STORY)
        await line.session.send_text("Tell a story.")
        await asyncio.sleep(2)
        await line.ask("Stop.")
    assert said(telemetry.words(INFERENCE, OUTPUT)[0]) == STORY
    assert said(telemetry.words(TURN, OUTPUT)[0]) == line.turns[0].played_text != STORY


@on_virtual_time
async def test_a_reply_that_was_withdrawn_takes_none_of_the_true_ones_words(
    protocol, telemetry, with_words
):
    async with calling(protocol, Agent(turn_detection="manual"), trace=True) as line:
        line.server.say(Speech("Too early", b""), after(30))
        line.server.say("The true reply.")
        await line.speak()
        await asyncio.sleep(0.5)
        await line.speak()
        await line.settle()
    assert [*map(said, telemetry.words(INFERENCE, OUTPUT))] == ["", "The true reply."]


@on_virtual_time
async def test_spans_wait_for_a_late_transcript_and_no_longer(telemetry, with_words):
    async with peer.talking(peer.MANUAL, trace=True) as talk:
        await talk.utter()
        await talk.send(*peer.reply("Sunny.", prompt=9))
        await peer.pause(5)
        assert len(talk.session.turns) == 1
        await talk.send(peer.heard("The weather?"))
        await peer.pause(2)
        await telemetry.until(INFERENCE)
    assert [*map(said, telemetry.words(INFERENCE, INPUT))] == ["The weather?"]


def leaks(telemetry, folder):
    (folder / "exported").write_text(telemetry.text)
    return files_with_digits(folder)


@on_virtual_time
async def test_a_secret_is_redacted_wherever_it_is_whole_or_in_pieces(
    protocol, telemetry, with_words, tmp_path
):
    async def charge(card: str, number: int) -> dict:
        """Charge a card."""
        return {card: f"charged {number}"}

    agent = Agent(f"The firm's card is {CARD}.", tools=[charge])
    async with calling(protocol, agent, redact=no_cards, trace=True) as line:
        line.server.say(f"So {CARD[:10]}", Call("charge", {"card": CARD, "number": NUMBER}))
        line.server.say(f"{CARD[10:]} is charged.")
        await line.ask(f"Use {CARD}.")
    assert leaks(telemetry, tmp_path) == []
    assert said(telemetry.words(TURN, INPUT)[0]) == "Use [card]."
    assert " ".join(map(said, telemetry.words(INFERENCE, OUTPUT))) == "So [card] is charged."
    assert telemetry.words(TOOL, "gen_ai.tool.call.result") == [{"[card]": "charged [card]"}]


@on_virtual_time
async def test_a_secret_given_over_several_turns_is_in_none_of_them(
    protocol, telemetry, with_words, tmp_path
):
    async def note(digits: str) -> None:
        """Note them."""

    async with calling(protocol, Agent(tools=[note]), redact=no_cards, trace=True) as line:
        for group in CARD.split():
            line.server.say(Call("note", {"digits": group}))
            await line.ask(group)
            await asyncio.sleep(5)
        await asyncio.sleep(125)
        turns = await telemetry.until(TURN, 4)
    assert leaks(telemetry, tmp_path) == []
    assert [*map(said, telemetry.words(TURN, INPUT))] == ["[card]"] * 4
    assert max(map(seconds, turns)) < 2


@pytest.mark.parametrize("how", ["cut", "closed", "guarded"])
@on_virtual_time
async def test_a_secret_that_a_reply_never_finished_is_withheld(
    protocol, telemetry, with_words, tmp_path, how
):
    agent = Agent(guards=[Guard(lambda text: CARD not in text)] * (how == "guarded"))
    async with calling(protocol, agent, redact=no_cards, trace=True) as line:
        line.server.say(Speech(f"Well. It is {CARD[:10]}", reply_pcm(2)), after(3), f"{CARD[10:]}.")
        await line.session.send_text("My card?")
        await asyncio.sleep(2.5)
        if how == "cut":
            await line.ask("Stop.")
        elif how == "guarded":
            await line.settle()
    assert leaks(telemetry, tmp_path) == []
    assert said(telemetry.words(INFERENCE, OUTPUT)[0]).startswith("Well.")


@on_virtual_time
async def test_a_text_on_which_redact_fails_is_withheld(telemetry, with_words):
    def broken(text):
        raise ValueError(text)

    async with calling("openai", redact=broken, trace=True, problems=["redact_failed"]) as line:
        await line.ask("rhubarb")
        await asyncio.sleep(125)
        await telemetry.until(TURN)
    assert said(telemetry.words(TURN, INPUT)[0]) == "[withheld]"
    assert "rhubarb" not in telemetry.text


@on_virtual_time
async def test_too_many_waiting_spans_go_without_their_words(telemetry, with_words, monkeypatch):
    monkeypatch.setattr(held_words, "MAX_HELD", 2)
    async with calling("openai", redact=no_cards, trace=True) as line:
        await line.ask("One")
        await line.ask("Two")
        await telemetry.until(TURN)
    assert [*map(said, telemetry.words(TURN, INPUT))] == ["", "Two"]


@on_virtual_time
async def test_an_event_that_the_trace_does_not_name_leaves_nothing_in_it(telemetry, with_words):
    @dataclass(frozen=True)
    class Novel(Event):
        type = "novel"
        text: str

    async with calling("openai", trace=True) as line:
        line.session._bus.emit(Novel("rhubarb", at=0.0, turn_id=1))
        await line.ask("Hello")
    assert line.of("novel") and "rhubarb" not in telemetry.text and "novel" not in telemetry.text


@on_virtual_time
async def test_an_id_that_the_server_uses_twice_is_told_without_the_digest_of_its_arguments(
    telemetry,
):
    async with peer.talking(Agent(tools=[Hotel().tool]), trace=True) as talk:
        for room in (1, 2):
            await talk.type("Book.")
            await talk.send(peer.call("c", "book", room=room))
            await talk.send(*peer.reply("Done."))
    assert "#" in talk.session.turns[1].tool_calls[0].id
    assert telemetry.values(TOOL, "gen_ai.tool.call.id") == ["c", "c"]
