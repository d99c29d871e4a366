"""Whatever happens in whatever order, the core keeps its promises.

ANTIPHON_ORDERS sets how many orders are tried, of which `make test` has a tenth.
A failure names its seed and lists its moves.
"""

import os
import re
from collections import Counter, defaultdict
from itertools import pairwise
from random import Random

import pytest

from support.core import check_every_duck_and_pause_ends
from support.directed_shuffle import FORBIDDEN, FORBIDDEN_SOUND, Directed
from support.peer import check_phases_and_turns
from support.shuffle import Listening, Shuffle

ORDERS = int(os.environ.get("ANTIPHON_ORDERS", "10000"))
BATCHES = 10
MOVES = 16


def check_the_events_add_up(bench):
    check_phases_and_turns(bench.events)
    records, said, replied, speech = {}, defaultdict(str), defaultdict(str), ["speech_ended"]
    for event in bench.events:
        if event.type in ("turn_completed", "turn_amended"):
            records[event.turn_id] = event.turn
        elif event.type in ("user_transcript", "text_sent"):
            said[event.turn_id] += event.text
        elif event.type == "model_transcript":
            replied[event.turn_id] += event.text
        elif event.type == "transcript_withdrawn":
            (said if event.role == "user" else replied)[event.turn_id] = ""
        elif event.type in ("speech_started", "speech_ended"):
            speech.append(event.type)
    assert all(a != b for a, b in pairwise([*speech, "speech_started"]))
    assert all(event.cause for event in bench.of("interrupted"))
    assert [*records.values()] == bench.turns
    assert {id for id, text in (*said.items(), *replied.items()) if text} <= set(records)
    for id, turn in records.items():
        assert turn.user_text == said[id].strip()
        assert turn.text.startswith(replied[id]) or turn.interrupted
        assert replied[id].startswith(turn.played_text) or turn.interrupted


def check_each_call_runs_and_ends_once(bench):
    assert set(bench.tools.runs.values()) <= {1}
    requested = Counter(event.call.id for event in bench.of("tool_requested"))
    assert requested == Counter(event.call.id for event in bench.of("tool_finished"))
    assert set(requested.values()) <= {1}


def check_each_connection_is_told_things_once(shuffle):
    letters = {"start_speech": "S", "audio": "a", "end_speech": "E", "prompt": "P"}
    for wire in shuffle.bench.wires:
        assert set(Counter(text for *_, text in wire.of("prompt")).values()) <= {1}
        if shuffle.agent.turn_detection != "server":
            order = "".join(letters.get(kind, "") for kind, *_ in wire.sent)
            assert re.fullmatch("(Sa+E|P)*(Sa+)?", order), order


def check_a_pause_lasts_only_until_its_verdict(shuffle):
    bench = shuffle.bench
    if bench.detector.state != "ducked":
        check_every_duck_and_pause_ends(bench.events)
    if shuffle.core.playout.hold:
        assert bench.detector.held and not shuffle.core.quiet
    else:
        assert not bench.tools.held & set(bench.tools.open)
    assert not bench.playback or bench.playback.paused == bool(shuffle.core.playout.hold)


def check_the_model_knows_everything(shuffle):
    bench = shuffle.bench
    known, turns = "\n".join(bench.wire.context), {turn.id: turn for turn in bench.turns}
    ours = {id for id, *_ in shuffle.calls}
    calls = (call for turn in bench.turns for call in turn.tool_calls if call.id in ours)
    results = [call.result for call in calls if call.status == "completed"]
    # A guard that has had no time for its verdict blocks even what it would have passed.
    unchecked = {e.text for e in bench.of("guard_tripped") if "no verdict" in e.reason}
    given = *shuffle.typed.values(), *shuffle.notes, *results
    assert [text for text in given if (text in known) == (text in unchecked)] == []
    assert all(turns[id].user_text == text for id, text in shuffle.typed.items())


def check_each_direction_is_settled_once(shuffle):
    bench = shuffle.bench
    for direction, text in shuffle.directions.items():
        turns = [turn for turn in bench.turns if text in (turn.prompt, turn.text)]
        assert not any(text in turn.user_text for turn in bench.turns)
        if direction in shuffle.withdrawn or direction.error:
            assert len(turns) <= 1
        else:
            assert direction.is_over and len(turns) <= 1, text
            assert turns or direction.is_protected, text  # which can be cut before it has a sound
        for wire in bench.wires:
            assert sum(text in sent for *_, sent in wire.of("prompt")) <= 1
        if turns and direction.is_protected:
            cuts = (event for event in bench.of("interrupted") if event.turn_id == turns[0].id)
            assert {event.cause for event in cuts} <= {"application"}


def check_each_hand_off_is_settled(shuffle):
    assert all(transfer.done for transfer in shuffle.transfers)
    agent = shuffle.agent.name
    for event in shuffle.bench.of("handed_off"):
        assert event.previous == agent
        agent = event.agent
    assert agent == shuffle.core.plans.current.agent.name
    for turn in shuffle.bench.turns:
        assert set(re.findall(r"By (\w+)", turn.text)) <= {turn.agent}


def check_nothing_unpassed_is_let_out(shuffle):
    bench, guards = shuffle.bench, shuffle.core.plans.current.guards
    if guards["reply"]:
        shown = Counter(
            event.turn_id for event in bench.of("model_transcript") if "By" in event.text
        )
        assert set(shown) <= shuffle.passed
        assert not any(FORBIDDEN in event.text for event in bench.of("model_transcript"))
        assert not any(FORBIDDEN_SOUND[:64] in event.pcm for event in bench.of("model_audio"))
        assert not any(FORBIDDEN in turn.text for turn in bench.turns)
    if guards["user"]:
        for wire in bench.wires:
            assert f"<typed {FORBIDDEN}" not in "".join(wire.context)


IN_BATCHES = pytest.mark.parametrize(
    "batch", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, BATCHES))]
)


@IN_BATCHES
@pytest.mark.parametrize("actors", [Shuffle, Listening])
def test_the_core_keeps_its_promises_in_any_order_of_input(actors, batch):
    happened = Counter()
    for seed in range(batch, ORDERS, BATCHES):
        shuffle = actors(Random(seed))
        try:
            for _ in range(MOVES):
                shuffle.step()
                check_a_pause_lasts_only_until_its_verdict(shuffle)
            shuffle.come_to_rest()
            shuffle.user_types()  # what was waiting for input goes now
            shuffle.come_to_rest()
            assert shuffle.core.phases.phase == "Active"
            check_the_model_knows_everything(shuffle)
            check_every_duck_and_pause_ends(shuffle.bench.events)
            shuffle.bench.close()
            check_the_events_add_up(shuffle.bench)
            check_each_call_runs_and_ends_once(shuffle.bench)
            check_each_connection_is_told_things_once(shuffle)
        except Exception as error:
            error.add_note(f"Seed {seed}: {', '.join(shuffle.trace)}")
            raise
        happened.update(event.type for event in shuffle.bench.events)
    rare = [
        "reconnected",
        "interrupted",
        "transcript_withdrawn",
        "compaction_completed",
        "suspended",
        *["playback_paused", "playback_restored"] * (actors is Listening),
    ]
    assert [kind for kind in [*rare, "turn_amended", "tool_finished"] if not happened[kind]] == []


@IN_BATCHES
def test_prompts_hand_offs_and_guards_keep_their_promises_in_any_order(batch):
    happened = Counter()
    for seed in range(batch, ORDERS, BATCHES):
        shuffle = Directed(Random(seed))
        try:
            direct_in_any_order(shuffle)
        except Exception as error:
            error.add_note(f"Seed {seed}: {', '.join(shuffle.trace)}")
            raise
        happened.update(event.type for event in shuffle.bench.events)
    rare = ["handed_off", "guard_tripped", "interrupted", "reconnected", "suspended"]
    assert [kind for kind in rare if not happened[kind]] == []


def direct_in_any_order(shuffle):
    for _ in range(MOVES):
        shuffle.step()
    shuffle.come_to_rest()
    shuffle.user_types()  # what was waiting for input goes now
    shuffle.come_to_rest()
    assert shuffle.core.phases.phase == "Active" and not shuffle.core.checks
    check_each_direction_is_settled_once(shuffle)
    check_each_hand_off_is_settled(shuffle)
    check_nothing_unpassed_is_let_out(shuffle)
    check_the_model_knows_everything(shuffle)
    shuffle.bench.close()
    check_the_events_add_up(shuffle.bench)
    check_each_call_runs_and_ends_once(shuffle.bench)
