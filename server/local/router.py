"""Decide whether a turn asks for a tool, apart from answering it.

Left to choose while it answers, a small model calls tools on any pretext. Asked only to label
the turn, after a few examples, it does far better. The examples' made-up tools appear in this
question alone, so the conversation never hears of them.
"""

import re
from collections.abc import Mapping

from ..model import Call, Declaration, Prompt, Said
from .template import NOTE

NO_TOOL = "chat"
CONFIDENCE = 0.75  # in tuning, requests scored over 0.9 and other turns about 0.5 at most
MAX_REQUEST_CHARACTERS = 600
MAX_PURPOSE_CHARACTERS = 160
MAX_RULES = 2  # for each tool
# A rule is shown as an example of a call, so one against a call would be taken the wrong way round.
FORBIDS = re.compile(r"\b(never|not|avoid)\b|n['\u2019]t\b", re.IGNORECASE)
TASK = (
    "Name the function that the user's message asks for. "
    f"If it asks for none of them, answer {NO_TOOL}.\n"
    f"{NO_TOOL}: Small talk, statements, stories and general knowledge."
)
EXAMPLE_TOOLS = {
    "hail_taxi": "Order a taxi to a place.",
    "parcels_due": "List the parcels on their way.",
}
EARLY_EXAMPLES = [
    ("Get me a ride to the airport.", "hail_taxi"),
    ("Who was Miles Davis?", NO_TOOL),
    ("I took a taxi yesterday.", NO_TOOL),
    ("Tell me my deliveries.", "parcels_due"),
    ("How far is the moon?", NO_TOOL),
    ("Do not list my parcels.", NO_TOOL),
]
LATE_EXAMPLES = [
    ("My cat is called Tom.", NO_TOOL),
    ("What did I just say?", NO_TOOL),
    ("Don't order a taxi.", NO_TOOL),
    ("Is any post coming today?", "parcels_due"),
    ("Thanks!", NO_TOOL),
]


def request(prompt: Prompt) -> str | None:
    """What the user has just said. A tool's result or the client's `[note]` asks for no call."""
    for entry in reversed(prompt.history):
        if not isinstance(entry, Said) or entry.role != "user":
            break
        if not NOTE.fullmatch(entry.text):
            return entry.text.strip()
    return None


def named_tool(text: str, tools: tuple[Declaration, ...]) -> Declaration | None:
    """The tool that a sentence orders by name, as in "Call save_note now"."""
    for tool in tools:
        if re.search(rf"(^|[.!?:\n]) *(please |now )*{_order(tool)}", text, re.IGNORECASE):
            return tool
    return None


def question(prompt: Prompt, text: str) -> list[tuple[str, str]]:
    """The turns that make the model answer with one of `labels`."""
    real = {tool.name: [_purpose(tool), *_rules(prompt, tool)] for tool in prompt.tools}
    purposes = EXAMPLE_TOOLS | {name: " ".join(uses) for name, uses in real.items()}
    listing = [f"{name}: {purpose}" for name, purpose in purposes.items()]
    # A tool that no example uses is seldom chosen, so each one's purpose stands in as a request.
    own = [(use, name) for name, uses in real.items() for use in uses]
    turns = [("system", "\n".join([TASK, *listing]))]
    for said, label in [*EARLY_EXAMPLES, *own, *LATE_EXAMPLES, *_call_just_before(prompt)]:
        turns += [("user", said[-MAX_REQUEST_CHARACTERS:]), ("assistant", label)]
    return [*turns, ("user", text[-MAX_REQUEST_CHARACTERS:])]


def labels(prompt: Prompt) -> list[str]:
    return [NO_TOOL, *EXAMPLE_TOOLS, *(tool.name for tool in prompt.tools)]


def verdict(chances: Mapping[str, float], tools: tuple[Declaration, ...]) -> Declaration | None:
    """The likeliest tool, if the model is sure enough that one of them is wanted."""
    if sum(chances[tool.name] for tool in tools) < CONFIDENCE:
        return None
    return max(tools, key=lambda tool: chances[tool.name])


def _purpose(tool: Declaration) -> str:
    text = " ".join(tool.description.split()) or tool.name.replace("_", " ")
    return re.split(r"(?<=[.!?]) ", text)[0][:MAX_PURPOSE_CHARACTERS]


def _rules(prompt: Prompt, tool: Declaration) -> list[str]:
    """The instructions' sentences that say when to call a tool, as in "Use search for prices"."""
    sentences = re.split(r"(?<=[.!?])\s+|\n", prompt.instructions)
    orders = [each for each in sentences if re.search(rf"\b{_order(tool)}", each, re.IGNORECASE)]
    rules = [each.strip()[:MAX_PURPOSE_CHARACTERS] for each in orders if not FORBIDS.search(each)]
    return rules[:MAX_RULES]


def _order(tool: Declaration) -> str:
    return rf"(call|use|run) (the )?`?{re.escape(tool.name)}\b"


def _call_just_before(prompt: Prompt) -> list[tuple[str, str]]:
    """The last exchange as one more example, if it had a call, so that "And in Rome?" works."""
    name, answered = None, False
    for entry in reversed(prompt.history):
        if isinstance(entry, Call):
            name = entry.name
        if not isinstance(entry, Said) or entry.role == "model":
            answered = True
        elif answered and not NOTE.fullmatch(entry.text):
            return [(entry.text, name)] if name else []
    return []
