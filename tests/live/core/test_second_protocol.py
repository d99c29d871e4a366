"""The core under OpenAI Realtime, to show that it assumes nothing of Gemini's.

First come recordings of the real service, and then scripts for what no recording shows.
"""

import json
from base64 import b64encode
from dataclasses import replace
from itertools import count

import pytest

from antiphon.live import Agent, LinkError
from antiphon.tools import Image, tool
from support.core import MANUAL, Bench, plan_for
from support.openai_wire import LEAVE_EARLY, OpenAIWire

SERVER = Agent(turn_detection="server")
SPEECH = b"\x00\x10" * 16_000
FACTS = {"replies_on_request": True, "ends_when_played": False}
SESSION_SECONDS = LEAVE_EARLY + 100


def sound(seconds):
    return b64encode(b"\x00\x10" * round(24_000 * seconds)).decode()


@tool(background=True)
def background():
    """Take a long time."""


class Speaker:
    """Plays only when told to."""

    written = heard = underruns = 0
    holding = False

    @property
    def audible(self):
        return self.heard < self.written

    def write(self, pcm):
        self.written += len(pcm) // 2
        return True

    def cut(self):
        self.written = self.heard

    def end(self):
        pass

    duck = pause = restore = end


class Call(Bench):
    """A bench with the test on both sides of it: as the user, and as the server."""

    def __init__(self, agent=MANUAL, *, raw=False, connect=True, **facts):
        self.speaker = None if raw else Speaker()
        self._ids, self._untranscribed = count(1), {}
        facts |= FACTS
        super().__init__(agent, make_wire=self._wire, speaker=self.speaker, connect=False, **facts)
        if connect:
            self.connect()

    def _wire(self, opening):
        self._sent = []
        return OpenAIWire(opening, self.clock, self._untranscribed)

    def sent(self, type=""):
        """On the newest connection."""
        self._sent += map(json.loads, self.wire.take_frames())
        return [event for event in self._sent if event["type"].endswith(type)]

    @property
    def items(self):
        """Each as its role or type, and its words."""
        return [
            (item["role"], item["content"][0].get("text"))
            if item["type"] == "message"
            else (item["type"], item.get("name") or json.loads(item["output"]))
            for item in (event["item"] for event in self.sent("item.create"))
        ]

    @property
    def truncated(self):
        return [(event["item_id"], event["audio_end_ms"]) for event in self.sent("truncate")]

    @property
    def requests(self):
        return len(self.sent("response.create"))

    # The user.

    def play(self, seconds=3600):
        speaker = self.speaker
        speaker.heard = min(speaker.written, speaker.heard + round(24_000 * seconds))
        self.core.settle()

    def speak(self):
        self.core.press()
        self.core.pass_on(SPEECH)
        self.core.release()

    # The server.

    def server(self, type, **fields):
        self.sent()
        self.core.take(self.wire.receive(json.dumps({"type": type, **fields}).encode()))
        self.sent()

    def connect(self):
        self.dial()
        expires_at = self.clock.wall_time() + SESSION_SECONDS
        self.server("session.created", session={"expires_at": expires_at})
        self.server("session.updated")

    def commits(self, item):
        self.server("input_audio_buffer.committed", item_id=item)

    def detects(self, item):
        self.server("input_audio_buffer.speech_started", item_id=item)
        self.server("input_audio_buffer.speech_stopped", item_id=item, audio_end_ms=1000)
        self.commits(item)

    def transcribes(self, item, text):
        kind = "conversation.item.input_audio_transcription.completed"
        self.server(kind, item_id=item, transcript=text)

    def begins(self, *, asked=True):
        self.response = f"resp_{next(self._ids)}"
        echo = self.sent("response.create")[-1]["response"] if asked else {}
        self.server("response.created", response={"id": self.response, **echo})

    def says(self, text, seconds=1.0, item="said"):
        where = {"response_id": self.response, "item_id": item}
        self.server("response.output_audio_transcript.delta", delta=text, **where)
        self.server("response.output_audio.delta", delta=sound(seconds), **where)

    def calls(self, id, name="book", arguments="{}", status="completed"):
        item = {"call_id": id, "name": name, "arguments": arguments, "status": status}
        item["type"] = "function_call"
        self.server("response.output_item.done", response_id=self.response, item=item)

    def ends(self, status="completed", **details):
        response = {"id": self.response, "status": status, "status_details": details}
        self.server("response.done", response=response)

    def answers(self, text, *, asked=True):
        self.begins(asked=asked)
        self.says(text)
        self.ends()
        self.play()

    def refuses(self, code, event):
        self.server("error", error={"code": code, "message": "No.", "event_id": event["event_id"]})


def asked(text="Hi", agent=MANUAL, **options):
    """A call in which the response to a typed turn has begun."""
    call = Call(agent, **options)
    call.core.send_text(text)
    call.begins()
    return call


def exchanges(call):
    return [(turn.user_text, turn.text) for turn in call.turns]


# Recordings.

RECORDINGS = {  # with the number of responses that make up each turn
    "azure-1_history": [1],
    "azure-1_spoken-tool-round": [2],
    "azure-1_text-turn": [1],
    "azure-1_transcription-failed": [1],
    "openai-1_barge-in": [1, 1],
    "openai-1_history": [1],
    "openai-1_text-turn": [1],
    "openai-1_tool-round": [2],
    "openai-1_vad-turn": [1],
    "openai-2.1-mini_failed-response": [1],
    "openai-2.1-mini_late-refusal": [1, 1],
    "openai-2.1_history": [1],
    "openai-2.1_manual-turns": [1, 2, 1],
}


class Replay(Call):
    """The server's side is the recording's. The user does what the recording's client did."""

    def __init__(self, test_data, name):
        lines = (test_data / f"protocol/openai/recordings/{name}.jsonl").read_text().splitlines()
        frames = [json.loads(line) for line in lines]
        self.recorded = [frame["message"] for frame in frames]
        setup = self.find("session.update")[0]["session"]
        super().__init__(
            SERVER if setup["audio"]["input"]["turn_detection"] else MANUAL,
            connect=False,
            speaks=setup["output_modalities"] == ["audio"],
            typing_interrupts=False,
        )
        self.typed, self._image, self._due = [], None, []
        self.dial()
        for frame, following in zip(frames, [*self.recorded[1:], {}], strict=True):
            if frame["from"] == "server":
                self._serve(frame["message"])
            else:
                self._act(frame["message"], prompts=following.get("type") == "response.create")
        self.play()
        self.wait(2)

    def find(self, type):
        return [event for event in self.recorded if event["type"].endswith(type)]

    def _serve(self, event):
        if event["type"] == "session.created":
            event = event | {"session": {"expires_at": self.clock.wall_time() + SESSION_SECONDS}}
        elif event["type"] == "response.output_audio.delta":  # the recorder cut it short
            event = event | {"delta": sound(0.1)}
        elif event["type"] == "response.created":  # its metadata is the other client's
            event = event | {"response": {"id": event["response"]["id"]}}
        self.server(**event)
        for id in set(self._due) & set(self.tools.open):
            self.tools.run(id)

    def _act(self, event, *, prompts):
        if event["type"] == "input_audio_buffer.append" and self.core.plans.current.server_detects:
            self.core.pass_on(SPEECH[:640])
        elif event["type"] == "input_audio_buffer.commit":
            self.wait(2)
            self.speak()
        elif (item := event.get("item")) is None:
            return
        elif item["type"] == "function_call_output":
            self._due.append(item["call_id"])
            self.tools.run(item["call_id"])
        elif (part := item["content"][0])["type"] == "input_image":
            self._image = Image(b"this is not a png", "image/png")
        elif prompts:
            self.typed.append(part["text"])
            self.core.send_text(part["text"], self._image)
        else:
            self.core.add_context(part["text"], None)


@pytest.fixture(scope="module", params=RECORDINGS)
def replay(request, test_data):
    replay = Replay(test_data, request.param)
    responses = iter(event["response"] for event in replay.find("response.done"))
    replay.by_turn = [[next(responses) for _ in range(n)] for n in RECORDINGS[request.param]]
    assert next(responses, None) is None
    return replay


def output_of(responses, type):
    return [item for response in responses for item in response["output"] if item["type"] == type]


def pieces_of(responses):
    parts = (part for item in output_of(responses, "message") for part in item["content"])
    return [part.get("transcript") or part["text"] for part in parts]


def test_every_recorded_conversation_is_replayed(test_data):
    names = {path.stem for path in (test_data / "protocol/openai/recordings").glob("*.jsonl")}
    ours = {name for name in names if name.startswith(("openai-", "azure-"))}
    assert ours - set(RECORDINGS) == {"openai-1_sideband"}  # its audio goes over WebRTC


def test_each_turn_has_the_users_own_words(replay):
    heard = {e["item_id"]: e["transcript"] for e in replay.find("transcription.completed")}
    spoken = [heard.get(event["item_id"], "") for event in replay.find("committed")]
    assert [turn.user_text for turn in replay.turns] == spoken + replay.typed


def test_each_turn_has_the_words_of_its_own_responses(replay):
    said = ["".join(pieces_of(responses)).replace(" ", "") for responses in replay.by_turn]
    assert [turn.text.replace(" ", "") for turn in replay.turns] == said


def test_each_recorded_call_runs_once_in_its_turn(replay):
    for turn, responses in zip(replay.turns, replay.by_turn, strict=True):
        assert [(c.id, c.name, c.args, replay.tools.runs[c.id]) for c in turn.tool_calls] == [
            (item["call_id"], item["name"], json.loads(item["arguments"]), 1)
            for item in output_of(responses, "function_call")
        ]


def test_each_turn_ends_as_its_last_response_did(replay):
    statuses = [responses[-1]["status"] for responses in replay.by_turn]
    assert [(turn.outcome, turn.interrupted) for turn in replay.turns] == [
        ("rejected" if status == "failed" else "answered", status == "cancelled")
        for status in statuses
    ]
    problems = ["turn_rejected"] * statuses.count("failed")
    problems += ["transcription_failed"] * len(replay.find("transcription.failed"))
    assert [event.code for event in replay.of("problem")] == problems
    assert replay.core.quiet
    assert not replay.of("reconnecting", "stalled")


def test_each_turn_is_billed_for_its_own_responses(replay):
    bills = [[response["usage"] for response in responses] for responses in replay.by_turn]
    for turn, usages in zip(replay.turns, bills, strict=True):
        assert turn.usage.input_tokens == sum(usage["input_tokens"] for usage in usages)
        assert turn.usage.total_tokens == sum(usage["total_tokens"] for usage in usages)
        cached = sum(usage["input_token_details"]["cached_tokens"] for usage in usages)
        assert turn.usage.cached_tokens == cached
    assert replay.core.meter.usage.total_tokens == sum(t.usage.total_tokens for t in replay.turns)


def test_the_server_is_asked_for_what_the_recorded_client_asked_for(replay):
    assert replay.requests == len(replay.find("response.create"))
    assert len(replay.sent("commit")) == len(replay.find("commit"))
    assert replay.truncated == [(e["item_id"], e["audio_end_ms"]) for e in replay.find("truncate")]


def test_a_transcript_that_is_a_turn_late_amends_its_own_turn(test_data):
    replay = Replay(test_data, "openai-2.1_manual-turns")
    assert [event.turn.user_text for event in replay.of("turn_completed")][:2] == ["", ""]
    amended = {event.turn_id: event.turn.user_text for event in replay.of("turn_amended")}
    assert [*amended.values()] == [e["transcript"] for e in replay.find("transcription.completed")]
    assert [*amended] == [1, 2, 3]


def test_a_transcript_that_ends_in_the_middle_of_the_next_is_kept_apart_from_it(test_data):
    replay = Replay(test_data, "openai-1_barge-in")
    for id in 1, 2:
        shown = [event.text for event in replay.of("user_transcript") if event.turn_id == id]
        assert len(shown) > 1
        assert "".join(shown) == "Hello, my name is NAME."


def test_the_words_before_and_after_a_call_do_not_run_together(test_data):
    replay = Replay(test_data, "openai-2.1_manual-turns")
    responses = [event["response"] for event in replay.find("response.done")][1:3]
    assert replay.turns[1].text == " ".join(pieces_of(responses))


# Barging in.


def test_a_barge_in_cancels_and_truncates_at_what_was_played():
    call = asked()
    call.says("One two three four.", 2.0)
    call.play(0.5)
    call.speak()
    assert [event["response_id"] for event in call.sent("response.cancel")] == [call.response]
    call.says(" Five.", item="crossed")
    assert call.requests == 1
    call.ends("cancelled")
    assert call.truncated == [("said", 500), ("crossed", 0)]
    assert call.requests == 2
    assert not call.speaker.audible
    assert [(turn.interrupted, turn.played_text) for turn in call.turns] == [(True, "One")]


@pytest.mark.parametrize(
    ("played", "cuts"), [(0.25, [("filler", 250), ("answer", 0)]), (1.5, [("answer", 500)])]
)
def test_a_barge_in_after_generation_truncates_each_item_not_fully_heard(played, cuts):
    call = asked()
    call.says("Let me think.", 1.0, "filler")
    call.says("It is four.", 2.0, "answer")
    call.ends()
    call.play(played)
    call.speak()
    assert call.truncated == cuts
    assert not call.sent("response.cancel")
    assert call.turns[0].interrupted


def test_a_barge_in_truncates_both_responses_of_a_tool_round():
    call = asked()
    call.says("One moment.", item="before")
    call.calls("c1")
    call.ends()
    call.tools.run("c1")
    call.begins()
    call.says("Booked.", item="after")
    call.ends()
    call.play(0.5)
    call.speak()
    assert call.truncated == [("before", 500), ("after", 0)]


def test_a_raw_session_can_be_barged_in_on_after_generation():
    call = asked(raw=True)
    call.says("One two three four five six seven eight.", 4.0)
    call.ends()
    call.wait(1)
    call.speak()
    assert call.truncated == [("said", 1000)]
    assert call.of("interrupted")


def test_speech_that_goes_on_after_a_pause_is_one_turn_with_one_answer():
    call = Call()
    call.speak()
    call.commits("first")
    call.begins()
    call.speak()
    call.commits("second")
    call.says("Book what?")
    call.ends("cancelled")
    call.transcribes("second", "a table.")
    call.transcribes("first", "Book")
    call.answers("Done.")
    assert exchanges(call) == [("Book a table.", "Done.")]
    assert call.truncated == [("said", 0)]


def test_pieces_of_two_transcripts_may_mix():
    call, delta = Call(), "conversation.item.input_audio_transcription.delta"
    for item in "first", "second":
        call.speak()
        call.commits(item)
        call.answers("Yes.")
    for item, text in (
        ("second", " Thank"),
        ("first", " Good"),
        ("second", " you"),
        ("first", " day"),
    ):
        call.server(delta, item_id=item, delta=text)
    assert [turn.user_text for turn in call.turns] == ["Good day", "Thank you"]


def test_an_empty_press_does_not_put_the_same_speech_in_the_conversation_twice():
    call = Call()
    call.speak()
    call.commits("first")
    call.begins()
    call.core.press()
    call.core.release()
    call.ends("cancelled")
    assert call.requests == 2
    assert len(call.sent("commit")) == 1


# Calls.


@pytest.mark.parametrize("early", [0, 1, 2])
def test_parallel_calls_draw_one_reply(early):
    call, ids = asked(), ["c1", "c2"]
    call.calls("c1", "book")
    call.calls("c2", "pay")
    for id in ids[:early]:
        call.tools.run(id)
    assert call.requests == 1
    call.ends()
    for id in ids[early:]:
        assert call.requests == 1
        call.tools.run(id)
    call.answers("Both done.")
    assert call.requests == 2
    assert exchanges(call) == [("Hi", "Both done.")]
    assert call.core.quiet


def test_a_call_in_a_cancelled_response_does_not_run():
    call = asked()
    call.speak()
    call.calls("whole")
    call.calls("cut", arguments='{"ci', status="incomplete")
    call.ends("cancelled")
    call.tools.run("whole")
    assert not (call.tools.runs or call.tools.open)
    assert call.items[1:] == [("function_call_output", {"error": "Not run: the user interrupted."})]
    assert call.requests == 2


def test_a_result_asks_for_no_reply_in_a_turn_that_was_silenced():
    call = asked()
    call.calls("c1")
    call.ends()
    call.core.interrupt()
    call.tools.run("c1")
    assert call.items[-1] == ("function_call_output", {"output": "<c1>"})
    assert call.requests == 1


def test_a_background_result_is_spoken_of_after_its_turn_has_ended():
    call = asked(agent=replace(MANUAL, tools=[background]))
    call.says("I will look into it.")
    call.calls("c1", "background")
    call.ends()
    call.play()
    assert len(call.turns) == 1
    call.tools.run("c1")
    call.wait(1)
    assert call.requests == 2


def test_a_result_is_spoken_of_although_the_user_talked_while_it_was_awaited():
    call = asked("Book a table.")
    call.calls("c1")
    call.tools.step("c1")
    call.ends()
    call.core.send_text("Are you there?")
    call.answers("Still on it.")
    call.tools.run("c1")
    call.wait(1)
    assert call.requests == 3


def test_an_urgent_result_cuts_the_reply_and_is_spoken_of():
    call = asked()
    call.calls("c1", "background")
    call.says("Meanwhile, a long story.", 5.0)
    call.play(1)
    call.tools.scheduling = "interrupt"
    call.tools.run("c1")
    call.ends("cancelled")
    assert (call.truncated, call.requests) == ([("said", 1000)], 2)


def test_a_reply_whose_arguments_are_slow_to_come_has_not_stalled():
    call = asked()
    for _ in range(3):
        call.wait(15, tick=5)
        call.server("response.function_call_arguments.delta", response_id=call.response)
    assert not call.of("stalled")


def test_only_the_whole_of_a_transcript_can_approve_a_call():
    call = Call()
    call.speak()
    call.commits("speech")
    call.server("conversation.item.input_audio_transcription.delta", item_id="speech", delta="Yes")
    call.transcribes("speech", "Yes, but not that one.")
    assert call.tools.heard == ["Yes, but not that one."]


def test_the_size_of_the_context_is_taken_from_the_bill_of_a_response_that_calls(test_data):
    replay = Replay(test_data, "openai-1_tool-round")
    billed = [event["response"]["usage"]["total_tokens"] for event in replay.find("response.done")]
    assert [e.usage.context_tokens for e in replay.of("usage_updated") if e.turn_id] == billed


# Refusals.


def test_a_refused_request_for_a_reply_is_made_again_once_its_rival_has_ended():
    call = Call(SERVER, typing_interrupts=False)
    call.detects("speech")
    call.begins(asked=False)
    call.core.send_text("And two plus two?")
    call.says("Hello.")
    call.ends()
    call.refuses("conversation_already_has_active_response", call.sent("response.create")[0])
    assert call.requests == 2
    call.transcribes("speech", "Hi.")
    call.answers("Four.")
    assert exchanges(call) == [("Hi.", "Hello."), ("And two plus two?", "Four.")]
    assert not call.of("problem")


def refuse_an_update():
    call = Call(replace(MANUAL, instructions="Old."))
    call.core.change(plan_for(replace(MANUAL, instructions="New."), **FACTS))
    assert call.sent("session.update")[-1]["session"]["instructions"] == "New."
    call.refuses("invalid_value", call.sent("session.update")[-1])
    return call


def test_a_refused_update_is_reported_and_the_earlier_settings_stay():
    call = refuse_an_update()
    assert [event.code for event in call.of("problem")] == ["update_refused"]
    assert call.core.plans.current.settings.instructions == "Old."


def test_a_refused_update_costs_no_connection():
    assert not refuse_an_update().of("reconnecting")


@pytest.mark.parametrize(("answered", "connections"), [(False, 1), (True, 4)])
def test_a_spent_quota_in_a_failed_response_ends_the_session(answered, connections):
    call = Call()
    if answered:
        call.core.send_text("Hi")
        call.answers("Hello.")
    call.core.send_text("More")
    for connection in range(connections):
        if connection:
            call.connect()
        call.begins()
        call.ends("failed", error={"code": "insufficient_quota", "message": "No credit."})
    assert isinstance(call.core.outcome, LinkError)
    assert call.core.outcome.reason == "insufficient_quota"


# From one connection to the next.


@pytest.mark.parametrize("ends_after_drop", [False, True])
def test_a_drop_reseeds_with_calls_and_results_and_runs_nothing_twice(ends_after_drop):
    call = asked("Book a table.")
    call.calls("c1")
    call.ends()
    (call.tools.step if ends_after_drop else call.tools.run)("c1")
    call.drop()
    call.tools.run("c1")
    call.connect()
    assert call.items[:3] == [
        ("user", "Book a table."),
        ("function_call", "book"),
        ("function_call_output", {"output": "<c1>"}),
    ]
    assert call.requests == 1
    call.answers("Booked.")
    assert exchanges(call) == [("Book a table.", "Booked.")]
    assert call.tools.runs == {"c1": 1}


def test_speech_that_the_server_found_is_found_again_after_a_drop():
    call = Call(SERVER)
    call.core.pass_on(SPEECH)
    call.detects("old")
    call.drop()
    call.connect()
    assert len(call.sent("append")) == 1
    call.detects("new")
    call.transcribes("new", "Hi.")
    call.answers("Hello.", asked=False)
    assert exchanges(call) == [("Hi.", "Hello.")]
    assert call.requests == 0


def test_speech_that_was_answered_but_not_yet_transcribed_survives_a_drop():
    call = Call()
    call.speak()
    call.commits("speech")
    call.answers("Hello, Alice.")
    call.drop()
    call.connect()
    speech, answer = (event["item"]["content"][0] for event in call.sent("item.create"))
    assert (speech["audio"], answer["text"]) == (b64encode(SPEECH).decode(), "Hello, Alice.")


def near_expiry():
    call = Call()
    call.wait(SESSION_SECONDS - LEAVE_EARLY, tick=10)
    assert call.core.link.up
    return call


def test_the_session_moves_between_turns_before_it_expires():
    call = near_expiry()
    call.core.send_text("Hi")
    call.wait(1)
    assert call.core.link.up
    call.answers("Hello.")
    assert not call.core.link.up
    call.connect()
    assert call.items == [("user", "Hi"), ("assistant", "Hello.")]
    assert call.requests == 0


def test_a_move_waits_until_the_reply_has_been_heard():
    """The next connection is told all of it, and cannot be told of a barge-in."""
    call = near_expiry()
    call.core.send_text("Hi")
    call.wait(1)
    call.begins()
    call.says("One two three four.", 10.0)
    call.ends()
    assert call.core.link.up


def test_a_move_waits_for_a_transcript_that_is_on_its_way():
    call = near_expiry()
    call.speak()
    call.commits("speech")
    call.wait(1)
    call.answers("Hello, Alice.")
    assert call.core.link.up


def test_a_change_of_model_while_dialling_dials_again():
    """The model is part of the address."""
    call = Call(connect=False)
    attempt, dialled = call.core.attempt, call.core.dialling()
    call.core.change(plan_for(replace(MANUAL, model="another")))
    assert call.core.attempt is not attempt or call.core.opening().plan is dialled
