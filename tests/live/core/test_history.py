from dataclasses import replace

import pytest

from antiphon.live import Turn, Window
from antiphon.live.core.history import History
from antiphon.live.memory import Memory
from antiphon.tools.call import CallStatus, ToolCall


def told(memory):
    history = History(memory, ())
    return "\n".join(line.text for line in history.told_from(0, memory.turns, 10_000).lines)


@pytest.mark.parametrize(("reason", "kept"), [("MALFORMED_FUNCTION_CALL", True), ("SAFETY", False)])
def test_words_that_were_heard_before_a_malformed_call_are_still_told(reason, kept):
    turn = Turn(id=1, user_text="Well?", played_text="It is sent.", outcome="rejected")
    assert ("It is sent." in told(Memory(turns=(replace(turn, reason=reason),)))) == kept


@pytest.mark.parametrize(
    ("status", "last_reset", "retold"),
    [(CallStatus.UNKNOWN, 0, True), (CallStatus.UNKNOWN, 2, False), (CallStatus.FAILED, 0, False)],
)
def test_a_call_that_outlasted_its_summary_and_then_its_process_is_told(status, last_reset, retold):
    turn = Turn(id=1, tool_calls=(ToolCall("c1", "watch", {}, status=status),))
    window = Window(number=1, summary="We talked.", first_turn=2)
    memory = Memory(turns=(turn,), window=window, last_reset=last_reset)
    assert ("watch with {} was cut off" in told(memory)) == retold
