"""How a conversation is laid out for the chat model, as ChatML tokens.

The server counts a prompt with the same code by which the child reads it, so what is said to fit
does. The marks between turns are put in as ids and never parsed from text, so no user or tool can
forge a turn by spelling one.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from ..model import Call, Declaration, Entry, Prompt, Result, Said

CONTEXT_TOKENS = 2048
MAX_RESULT_CHARACTERS = 1500
CALL = "CALL"
APOLOGY = "Sorry, I could not work out how to do that."
NOTE = re.compile(r"\s*\[.*\]\s*", re.DOTALL)
ELEMENT = re.compile(r"<(\w+)>([^<]*)</\1>")

MANNER = (
    "You are a friendly assistant with a good memory. Your words are spoken aloud, so keep "
    "replies short, but give a story five sentences. "
    "Answer questions about the user from what they said earlier."
)
# Without this example, the model rambles, and pleads privacy when asked what it was just told.
OPENING = [
    ("user", "Hello, I am new here."),
    ("assistant", "Nice to meet you!"),
    ("user", "Will you keep it short, and tell me back my own details when I ask?"),
    ("assistant", "Yes, I will."),
]


class Template:
    def __init__(self, tokenizer: Path) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(tokenizer).compile()
        vocabulary = self.tokenizer.get_vocab()
        self._start, self.end = vocabulary["<|im_start|>"], vocabulary["<|im_end|>"]
        # The server counts the same turns again and again.
        self._turn = lru_cache(maxsize=512)(self._encode_turn)

    def encode(self, text: str) -> list[int]:
        """Text as text: whatever it spells, it yields none of the template's own tokens."""
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair
        return self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids

    def conversation(self, prompt: Prompt) -> list[int]:
        """The prompt, up to where the model's answer begins."""
        return self.turns(
            [("system", system_text(prompt)), *OPENING, *history_turns(prompt.history)]
        )

    def turns(self, turns: Iterable[tuple[str, str]]) -> list[int]:
        tokens = [token for role, text in turns for token in self._turn(role, text)]
        return [*tokens, self._start, *self.encode("assistant\n")]

    def _encode_turn(self, role: str, text: str) -> list[int]:
        return [self._start, *self.encode(f"{role}\n{text}"), self.end, *self.encode("\n")]


def system_text(prompt: Prompt) -> str:
    parts = [MANNER, prompt.instructions.strip()]
    if prompt.tools:
        parts.append("Your functions:\n" + "\n".join(map(_describe, prompt.tools)))
    return "\n\n".join(filter(None, parts))


def history_turns(history: Iterable[Entry]) -> list[tuple[str, str]]:
    """Roles and texts that alternate, as the model saw them in training."""
    lines = groupby(map(_line, history), key=lambda line: line[0])
    return [(role, "\n".join(text for _, text in group)) for role, group in lines]


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def result_text(result: object) -> str:
    text = as_json(result)
    if len(text) > MAX_RESULT_CHARACTERS:
        return f"{text[:MAX_RESULT_CHARACTERS]} (the rest is cut off)"
    return text


def _line(entry: Entry) -> tuple[str, str]:
    match entry:
        case Said("user", text) if NOTE.fullmatch(text):
            # Shown a summary's tags, the model puts tags of its own into what it says.
            return "user", ELEMENT.sub(r"\1: \2", text.strip())
        case Said(role, text):
            return "user" if role == "user" else "assistant", text.strip()
        case Call(name, args):
            arguments = ", ".join(f"{key}={as_json(value)}" for key, value in args.items())
            return "assistant", f"{CALL} {name}({arguments})"
        case Result(name, response):
            # Shown a wrapper such as {"result": ...}, the model reads the wrapper out too.
            key = next(iter(response), None) if len(response) == 1 else None
            text = result_text(response[key] if key in ("result", "output", "error") else response)
            if "error" in response:
                return "user", f"{name} failed: {text}\nTell me that, in the same words."
            return "user", f"{name} returned {text}\nTell me that in one natural sentence."


def _describe(tool: Declaration) -> str:
    properties: Mapping[str, Mapping[str, Any]] = tool.parameters.get("properties", {})
    signature = ", ".join(f"{name}: {_type(schema)}" for name, schema in properties.items())
    notes = [
        f"\n  {name}: {schema['description']}"
        for name, schema in properties.items()
        if schema.get("description")
    ]
    return f"{tool.name}({signature}) - {' '.join(tool.description.split())}{''.join(notes)}"


def _type(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return " | ".join(map(as_json, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list[{_type(schema['items'])}]"
    if "properties" in schema:
        fields = (f'"{name}": {_type(field)}' for name, field in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    return str(schema.get("type", "string"))
