"""What must hold, whatever was struck. Each breach goes into the ledger under one promise:

effects   Each side effect ran at most once, and the model has its result or that it is unknown.
memory    At each reply the model has every turn, pin, note and result, whole or summarised.
secrets   A marked secret is in no frame, store file, recording, export, log or traceback, and
          no key or handle of one endpoint reaches the other.
turns     No input is lost or answered twice, a cut lasts, the events add up, and no task is left.
          The server refuses nothing that the client could have foreseen, and `failed_over` is true.
"""

import contextlib
import traceback
from collections import Counter, defaultdict

from antiphon.cli.main import main as antiphon
from support.peer import check_events

from . import direction_checks
from .ledger import ENDPOINT_KEYS, TOOL_KEY, markers, number_of, unknown_jobs

PROMISES = ("effects", "memory", "secrets", "turns", "directions", "agents", "guards")

_KINDS = {"U": "input", "N": "note", "R": "result", "Q": "prompt", "S": "exact words"}
_UNFORESEEABLE = (
    "session_expired",
    "response_cancel_not_active",
    "conversation_already_has_active_response",
)


# Effects


def effect_is_wanted(ledger, job):
    """Only a tool without `dedupe` runs again: once the model has reacted and the user spoken."""
    if not job.runs:
        return
    last = job.runs[-1]
    user_spoke = any(request.moment > last.asked_at for request in ledger.requests.values())
    if job.tool in ("book", "pay") or not (last.reacted_to and user_spoke):
        where = "after a restart" if last.process != ledger.process else "in one process"
        ledger.breach("effects", f"{job.tool} J{job.number} ran twice, {where}")


def response_is_its_own(ledger, job, response, *, retold=False):
    results = [marker for marker in markers(str(response["response"])) if marker[0] == "R"]
    if response["name"] != job.tool or any(number_of(each) != job.number for each in results):
        got = f"{response['name']} {' '.join(results)}".strip()
        ledger.breach("effects", f"{job.tool} J{job.number} got another call's response: {got}")
    elif ledger.newest.stale_result in results and job.calls == 2 and not retold:
        ledger.breach("effects", f"{job.tool} J{job.number} was wanted anew, and did not run")


def _effects_are_told(ledger, request, known, unknown):
    """A result that its process took with it may be told as unknown."""
    for job in ledger.jobs.values():
        for run in job.runs[-1:]:
            died_at = ledger.deaths.get(run.process, request.horizon + 1)
            due = died_at <= request.horizon and run.result not in ledger.facts
            if due and not (job.withdrawn or run.result in known or job.number in unknown):
                how = f"{job.tool} J{job.number} took effect, and the model has no word of it"
                ledger.breach("effects", how)


# Memory


def model_knows_all(ledger, request, text):
    known = markers(text)
    due = [marker for marker, fact in ledger.facts.items() if fact.moment <= request.horizon]
    due += [
        f"U{earlier.number}"
        for earlier in ledger.requests.values()
        if earlier.number <= request.number
        and earlier.process == ledger.process
        and not (earlier.may_be_lost or (earlier.sound_is_useless and earlier.transcripts_owed))
    ]
    for marker in due:
        if marker[0] == "P":
            values = [each for each in known if each[:2] == marker[:2]]
            if not values or number_of(values[-1]) < number_of(marker):
                ledger.breach("memory", f"the model lacks the pin {marker}")
        elif marker not in {*known, *ledger.half_heard} and not _is_withheld(ledger, marker):
            kind = _KINDS.get(marker[0], "reply")
            ledger.breach("memory", f"the model lacks the {kind} {marker}")
    _effects_are_told(ledger, request, known, unknown_jobs(text))


def _is_withheld(ledger, marker):
    withdrawn = marker[0] == "R" and ledger.jobs[number_of(marker)].withdrawn
    return withdrawn and f"G{marker[1:]}" not in ledger.heard


# Secrets


def no_secret(ledger, where, data):
    for secret in (*ENDPOINT_KEYS.values(), TOOL_KEY):
        if secret.encode() in data:
            whose = "a tool's" if secret == TOOL_KEY else "an endpoint's"
            ledger.breach("secrets", f"{whose} key is in {where}")


def nothing_crosses(ledger, endpoint, data):
    keys = {key: owner for owner, key in ENDPOINT_KEYS.items()}
    for kind, owners in (("key", keys), ("handle", ledger.handles)):
        if any(owner != endpoint and each.encode() in data for each, owner in owners.items()):
            ledger.breach("secrets", f"another endpoint's {kind} has reached {endpoint}")


def nothing_kept_has_a_secret(ledger, app, folder, log):
    no_secret(ledger, "the log", log.encode())
    for event in (event for process in app.processes for event in process.events):
        if event.type not in ("model_audio", "phase_changed"):
            no_secret(ledger, "an event", repr(event).encode())
    for store in app.stores[-1:]:
        for name in ("export-as.json", "export-as.md"):
            with contextlib.suppress(SystemExit):
                command = ["sessions", "export", app.session_id, "--store", str(store.path)]
                antiphon([*command, "-o", str(folder / name)])
            assert (folder / name).exists()
    places = {"store": "the store", "recording": "a recording", "export": "an export"}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            place = places[path.relative_to(folder).parts[0].partition("-")[0]]
            no_secret(ledger, place, path.read_bytes())
            if place != "a recording":  # whose wire log has all that the server sent
                direction_checks.nothing_guarded(ledger, place, path.read_bytes())


# Turns


def error_is_expected(ledger, error):
    if error["code"] not in _UNFORESEEABLE:
        ledger.breach("turns", f"the client drew the error {error['code']}: {error['message']}")


def failover_is_true(ledger, event, left, named):
    """That the conversation is where the application was told, `is_where_told` sees to."""
    if named is None or named is left or event.model != named.model:
        ledger.breach("turns", f"failed_over names the wrong endpoint or model: {event.model}")
    if not (left.network.failing and event.reason):
        ledger.breach("turns", f"failed_over left {left.network.name}, which had not failed")


def is_where_told(ledger, site):
    if (told := site.network.name) != ledger.set_up_at:
        ledger.breach("turns", f"the events say {told}, and the session is at {ledger.set_up_at}")


def turns_add_up(ledger, processes):
    asked, answered, last_id = Counter(), Counter(), 0
    for process in processes:
        events = process.events[: process.lived]
        if process.session:
            _events_are_in_order(ledger, process)
        turns = {e.turn.id: e.turn for e in events if e.type in ("turn_completed", "turn_amended")}
        shown = _shown(events)
        for turn in turns.values():
            asked.update(markers(turn.user_text))
            _transcripts_join(ledger, turn, shown)
            _answers_its_own_input(ledger, turn)
        answered.update(
            marker
            for (role, _), text in shown.items()
            if role == "model"
            for marker in markers(text)
        )
        if turns and min(turns) <= last_id:
            ledger.breach("turns", f"the turn id {min(turns)} is used again after a restart")
        on_record = [e.turn_id for e in events if e.type == "turn_stored" or _starts_a_run(e)]
        last_id = max([last_id, *on_record])
        _cuts_last(ledger, process, events)
    for request in ledger.requests.values():
        _is_answered_once(ledger, request, asked, answered)


def _starts_a_run(event):
    return event.type == "tool_started" and not event.call.reused_from


def _is_answered_once(ledger, request, asked, answered):
    marker, job = f"U{request.number}", request.job
    wordless = request.transcripts_owed and request.in_a_wordless_turn
    if asked[marker] > 1 or not (asked[marker] or wordless or request.may_be_lost):
        ledger.breach("turns", f"{marker} is in the turns {asked[marker]} times")
    if job:
        answers = [m for m in answered if m[0] in "GF" and number_of(m) == job.number]
        count = sum(answered[answer] for answer in answers)
        # Each further request for the job, or call of it, may draw a word on it too.
        most = job.calls + sum(each.job is job for each in ledger.requests.values()) - 1
        most += bool(request.hand_off)  # as may the transfer that was called beside it
        needed = request.needs_answer and not job.withdrawn and job.tool != "watch"
    else:
        count, most, needed = answered[f"A{request.number}"], 1, request.needs_answer
    if count > max(most, 1) or (needed and not count):
        ledger.breach("turns", f"{marker} was answered {count} times")


def _answers_its_own_input(ledger, turn):
    for number in (number_of(marker) for marker in markers(turn.text) if marker[0] == "A"):
        request = ledger.requests[number]
        wordless = request.transcripts_owed or request.may_be_lost
        if f"U{number}" not in markers(turn.user_text) and not (wordless or request.hand_off):
            ledger.breach("turns", f"A{number} is in turn {turn.id}, and U{number} is not")


def _shown(events):
    """What an application that follows the events has on its screen, by role and turn."""
    shown = defaultdict(str)
    for event in events:
        if event.type in ("user_transcript", "text_sent", "model_transcript"):
            role = "model" if event.type == "model_transcript" else "user"
            shown[role, event.turn_id] += event.text
        elif event.type == "transcript_withdrawn":
            shown.pop((event.role, event.turn_id), None)
    return dict(shown)


def _transcripts_join(ledger, turn, shown):
    for role, text in (("user", turn.user_text), ("model", turn.text)):
        pieces, whole = ("".join(t.split()) for t in (shown.get((role, turn.id), ""), text))
        cut_short = role == "model" and turn.interrupted and whole.startswith(pieces)
        if pieces != whole and not cut_short:
            how = f"the {role}'s transcripts join to {pieces!r}, and turn {turn.id} has {text!r}"
            ledger.breach("turns", how)


def _cuts_last(ledger, process, events):
    for turn_id, count in process.cut.items():
        later = [event for event in events[count:] if event.turn_id == turn_id]
        if any(event.type in ("model_transcript", "model_audio") for event in later):
            ledger.breach("turns", f"turn {turn_id} went on aloud after interrupt()")
        requested = {event.call.id for event in later if event.type == "tool_requested"}
        if any(event.type == "tool_started" and event.call.id in requested for event in later):
            ledger.breach("effects", f"turn {turn_id} started a new call after interrupt()")


def _events_are_in_order(ledger, process):
    try:
        check_events(process.events)
    except AssertionError as error:
        rule = traceback.extract_tb(error.__traceback__)[-1].line
        ledger.breach("turns", f"the events of process {process.number} fail: {rule}")
