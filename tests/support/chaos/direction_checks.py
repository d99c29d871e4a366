"""What must also hold when the application runs the call:

directions  A prompt is answered once, is never the user's, and waits for blocking calls. Exact
            words are played once, and protected ones to their end. No wait for either hangs.
agents      The model that replies is the agent that the events and the turn name, also after a
            restart. One that has passed the call on says no more.
guards      Nothing of a stopped reply is let out or kept. Stopped words of the user's draw no
            reply, run no call, and are not known to the model afterwards.
"""

import re
from collections import Counter

from . import voice
from .ledger import AGENTS, GUARDED, markers, number_of

_SIGNATURE = re.compile(r"by-(\w+)\.")
_BY_THE_USER = ("speech", "text", "server")


def see(ledger, process, event):
    if event.type in ("handed_off", "model_transcript", "tool_requested", "interrupted"):
        ledger.is_new_agent = event.type == "handed_off"
    match event.type:
        case "model_transcript":
            _speaker_is_named(ledger, event.text, process.agent, "the events")
            _may_be_heard(ledger, markers(event.text))
        case "turn_completed" | "turn_amended":
            turn = event.turn
            _speaker_is_named(ledger, turn.text, turn.agent, "the turn")
            if any(marker[0] == "Q" for marker in markers(turn.user_text)):
                ledger.breach("directions", f"a prompt is the user's text in turn {turn.id}")
            if turn.outcome == "blocked" and "user" in turn.reason:
                _is_stopped_whole(ledger, turn)
        case "speech_started" if ledger.newest:
            ledger.newest.spoken_in = event.turn_id
        case "handed_off" if event.previous != process.agent or event.agent == "closed":
            ledger.breach("agents", f"handed_off is from {event.previous} to {event.agent}")
        case "guard_tripped":
            _had_cause(ledger, process, event)
    if event.type == "model_audio":
        if voice.GUARDED_SOUND[:8] in event.pcm:
            ledger.breach("guards", "the sound of a guarded text is in an event")
    elif event.type not in ("guard_tripped", "phase_changed"):
        nothing_guarded(ledger, f"the event {event.type}", repr(event).encode())


# Directions


def prompt_waits_for_calls(ledger, frame):
    """Once it is on its way, it may cross a call that nobody could have foreseen."""
    for marker in re.findall(r"not the user: (Q\d+)", frame.decode()):
        direction = ledger.directions[marker]
        if not direction.sent and ledger.blocking_calls:
            ledger.breach("directions", f"{marker} was sent while a blocking call was open")
        direction.sent = True


def directions_add_up(ledger, processes):
    heard, records = Counter(), Counter()
    for process in processes:
        events = process.events[: process.lived]
        turns = {e.turn.id: e.turn for e in events if e.type in ("turn_completed", "turn_amended")}
        for turn in turns.values():
            heard.update(markers(turn.text))
            for marker in markers(f"{turn.prompt} {turn.text}"):
                if direction := ledger.directions.get(marker):
                    records[marker] += 1
                    own = [event for event in events if event.turn_id == turn.id]
                    if marker[0] == "S":
                        _is_said_whole(ledger, direction, turn, own)
                    else:
                        _is_answered(ledger, direction, turn, turns.values(), events)
            _excuse_if_cut_by_a_prompt(ledger, turn, turns.values())
    for marker, direction in ledger.directions.items():
        if records[marker] > 1 or not (records[marker] or direction.may_be_lost):
            ledger.breach("directions", f"{marker} is in the turns {records[marker]} times")
        if marker[0] == "Q" and (count := heard[f"B{marker[1:]}"]) > 1:
            ledger.breach("directions", f"{marker} was answered {count} times")


def _is_said_whole(ledger, direction, turn, events):
    sound = b"".join(event.pcm for event in events if event.type == "model_audio")
    if (turn.text, sound) != (direction.text, voice.RECORDING):
        ledger.breach("directions", f"{direction.marker} was not played as it was given")
    causes = [event.cause for event in events if event.type == "interrupted"]
    if direction.protected and not direction.may_be_lost:
        if causes or turn.played_text != direction.text:
            ledger.breach("directions", f"the protected {direction.marker} was cut by {causes}")
    elif any(cause in _BY_THE_USER for cause in causes):
        ledger.cue("exact words are cut")


def _is_answered(ledger, direction, turn, turns, events):
    began = (e for e in events if e.type in ("text_sent", "speech_started") and e.turn_id > turn.id)
    ended_at = next(e.at for e in events if e.type == "turn_completed" and e.turn_id == turn.id)
    talked_over = any(e.at <= ended_at for e in began) or _is_cut_by_a_prompt(ledger, turn, turns)
    if f"B{direction.marker[1:]}" in markers(turn.text):
        ledger.cue("a prompt is answered")
    elif not (talked_over or direction.may_be_lost):
        ledger.breach("directions", f"{direction.marker} was not answered")


def _excuse_if_cut_by_a_prompt(ledger, turn, turns):
    """To cut the reply that is under way is what an urgent prompt is for."""
    if _is_cut_by_a_prompt(ledger, turn, turns):
        # A new agent may speak in a turn of its own.
        asking = (
            each for each in turns if each.id <= turn.id and (each.user_text or each.tool_calls)
        )
        origin = turn if turn.prompt else max(asking, key=lambda each: each.id, default=turn)
        asked = markers(f"{origin.user_text} {[call.args for call in origin.tool_calls]}")
        for request in ledger.requests.values():
            wordless = request.in_a_wordless_turn and not turn.user_text
            own = {f"U{request.number}", f"H{request.number}"}
            if wordless or own & {*asked} or (request.job and f"J{request.job.number}" in asked):
                request.needs_answer = False


def _is_cut_by_a_prompt(ledger, turn, turns):
    later = (each for each in turns if each.id > turn.id and each.started_at <= turn.completed_at)
    directions = (ledger.directions.get(each.prompt) for each in later)
    return any(direction and direction.urgent for direction in directions)


# Agents


def agent_of(ledger, prompt):
    name = re.match(r"You are (\w+)", prompt.instructions)[1]
    if (badges := [t.name for t in prompt.tools if t.name.startswith("only_")]) != [f"only_{name}"]:
        ledger.breach("agents", f"the model has the instructions of {name}, and the tool {badges}")
    return name


def knows_how_it_got_the_call(ledger, known):
    if ledger.is_new_agent and "has been handed to you" not in known and "has failed" not in known:
        ledger.breach("agents", "an agent is to speak first, and has no word of the hand-off")


def goes_on_with_its_agent(ledger, name):
    """The last that the store is known to have, or any since."""
    *earlier, _ = ledger.agents
    last = max(index for index, (_, fact) in enumerate(earlier) if fact.durable)
    if name != AGENTS[0]:
        ledger.cue("continued with another agent")
    if name not in (possible := {each for each, _ in earlier[last:]}):
        ledger.breach("agents", f"a restart gave the call to {name}, not {sorted(possible)}")


def _speaker_is_named(ledger, text, named, by):
    for name in _SIGNATURE.findall(text):
        if name != named:
            ledger.breach("agents", f"{name} has spoken, and {by} named {named}")


def _may_be_heard(ledger, heard):
    for marker in heard:
        if marker[0] == "O":
            ledger.breach("agents", f"the old agent spoke after its call for H{marker[1:]}")
        elif marker[0] in "AGF" and ledger.requests[number_of(marker)].forbidden:
            ledger.breach("guards", f"the forbidden U{number_of(marker)} drew a reply")


# Guards


def nothing_guarded(ledger, where, data):
    if any(piece.encode() in data for piece in GUARDED):
        ledger.breach("guards", f"a guarded text is in {where}")


def may_run(ledger, call):
    for marker in markers(str(call.args)):
        if ledger.requests[number_of(marker)].forbidden:
            ledger.breach("guards", f"{call.name} ran for the forbidden U{number_of(marker)}")


def stopped_words_are_unknown(ledger, request, known):
    for earlier in ledger.requests.values():
        stopped = earlier.stopped_at is not None and earlier.stopped_at <= request.horizon
        due = stopped and earlier.forbidden and earlier.process == request.process
        if due and f"U{earlier.number}" in markers(known):
            ledger.breach("guards", f"the model still has the stopped U{earlier.number}")


def _is_stopped_whole(ledger, turn):
    """With any speech that went on in it."""
    for request in ledger.requests.values():
        is_in_it = request.spoken_in == turn.id and request.process == ledger.process
        if request.stopped_at is None and (
            is_in_it or f"U{request.number}" in turn.user_text.split()
        ):
            ledger.stop(request)


def _had_cause(ledger, process, event):
    """A guard fails closed, so it also stops words whose transcript or verdict has not come."""
    ledger.cue(f"a guard stops the {event.on}")
    if event.on == "reply":
        if not all(piece in event.text for piece in GUARDED):
            ledger.breach("guards", f"a guard stopped a harmless reply: it {event.reason}")
        return
    stopped = [ledger.requests[number_of(marker)] for marker in markers(event.text)]
    suspended = any(e.type == "suspended" and e.at == event.at for e in process.events)
    cut_short = "no verdict before" in event.reason and (suspended or process.closing_since)
    if not (cut_short or any(request.forbidden for request in stopped)):
        mine = (each for each in ledger.requests.values() if each.process == ledger.process)
        wordless = [each for each in mine if each.transcripts_owed]
        if not wordless:
            ledger.breach("guards", f"a guard stopped harmless words: it {event.reason}")
        stopped += wordless
    for request in stopped:
        ledger.stop(request)
