"""A secret, a `redact` that knows it only whole, and a search for any part of it."""

import json
import re

CARD, OTHER = "4929 8316 7254 6093", "5573 9182 6407 3358"
NUMBER = int(CARD.replace(" ", ""))

_GROUPS = "|".join(f"{CARD} {OTHER}".split())
# Not by chance, in a time, a digest or base64. In JSON a new line's "n" may come before it.
_PART = re.compile(
    rf"(?:(?<![\w.+/])|(?<=\\n))(?:{_GROUPS})(?![\w+/]|\.\d)|{str(NUMBER)[:8]}".encode()
)


def no_cards(text):
    return re.sub(r"\b\d{4}(?: ?\d{4}){3}\b", "[card]", text)


def files_with_digits(folder):
    texts = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return [
        (path.name, data[max(0, found.start() - 150) : found.end() + 30])
        for path, data in texts.items()
        if path.suffix != ".wav" and (found := _PART.search(data))
    ]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
