"""Turn the model's logits into speech, strings and choices. Decoding is greedy throughout.

`Decoder` is the `Pen` that `grammar.py` writes with. It keeps the answer as text and tokenises it
afresh for each choice, since punctuation that was written for the model may merge with the model's
own into one token.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...models.weights import Floats
from .llama import shared_length
from .template import CALL, Template, as_json

SPEECH_TOKENS = 130  # after these, the reply ends with its sentence
LAST_SENTENCE_TOKENS = 40
CALL_TOKENS = 600  # a call that is not finished by then is not made
REPEAT_TOKENS = 8  # no run of this many is spoken twice

_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_AFTER_STRING = (",", ":", ")", "]", "}", "\n")


class CallTooLong(Exception):
    """The model had not finished a call's arguments within `CALL_TOKENS`."""


class Vocabulary:
    def __init__(self, template: Template) -> None:
        self.template = template
        tokenizer = template.tokenizer
        size = tokenizer.get_vocab_size()
        self._texts = np.array(
            [tokenizer.decode([id], False) for id in range(size)], np.dtypes.StringDType()
        )
        self.control = [id for id in tokenizer.added_tokens if id != template.end]

    def starting_like(self, token: int) -> Sequence[int]:
        return np.flatnonzero(np.strings.startswith(self._texts, self._texts[token])).tolist()


class Decoder:
    """One answer to one prompt."""

    def __init__(
        self, vocabulary: Vocabulary, prompt: list[int], logits: Callable[[list[int]], Floats]
    ) -> None:
        self._vocabulary = vocabulary
        self._template = vocabulary.template
        self._prompt = prompt
        self._logits = logits
        self._text = ""

    def speech(self) -> Iterator[str]:
        # Whether to call was settled before, and an empty answer would leave the user waiting.
        not_first = [self._template.end, *(self._template.encode(x)[0] for x in (CALL, "[", "\n"))]
        pieces = self._free_text(lambda written: repeats(written) if written else not_first)
        for count, piece in enumerate(pieces, 1):
            if piece:
                yield piece
            limit = SPEECH_TOKENS + (0 if _ends_sentence(piece) else LAST_SENTENCE_TOKENS)
            if count >= limit:
                return

    def write(self, text: str) -> None:
        self._text += text
        if self._room() < 0:
            raise CallTooLong

    def prefer(self, options: Sequence[str]) -> str:
        # Each option is tokenised together with what precedes it, as the model would write it.
        chances = self._weigh({x: self._template.encode(self._text + x) for x in options})
        return max(chances, key=chances.__getitem__)

    def chances(self, answers: Sequence[str]) -> dict[str, float]:
        """How likely each is as the model's whole answer, given that it is one of them."""
        return self._weigh({x: [*self._template.encode(x), self._template.end] for x in answers})

    def string(self) -> str:
        before, content = self._text, ""
        self.write('"')
        room = self._room()
        # Nothing is banned: an account number may well repeat its digits.
        for count, piece in enumerate(self._free_text(lambda _written: []), 1):
            content += piece
            # The model seldom escapes quotes within a string, but it does pair them.
            if ends := _closing(content, _quotes(content)[::2]):
                break
            if count >= room:
                raise CallTooLong
        else:
            ends = _closing(content, quotes := _quotes(content)) or quotes[-1:]
            ends = ends or [_end_of_unclosed(content)]
        content = _unescaped(content[: ends[0]]).strip()
        self._text = before + as_json(content)
        return content

    def _room(self) -> int:
        return CALL_TOKENS - len(self._template.encode(self._text))

    def _weigh(self, paths: dict[str, list[int]]) -> dict[str, float]:
        """Divide the chances where the options' tokens part ways, following the likeliest way."""
        first = next(iter(paths.values()))
        fork = min(shared_length(first, path) for path in paths.values())
        ways: dict[int, dict[str, list[int]]] = {}
        for option, path in paths.items():
            if len(path) > fork:
                ways.setdefault(path[fork], {})[option] = path
        if not ways:
            return dict.fromkeys(paths, 1 / len(paths))
        logits = self._logits(self._prompt + first[:fork])
        scores = [max(self._score(logits, p, fork) for p in way.values()) for way in ways.values()]
        odds = [math.exp(score - max(scores)) for score in scores]
        chances = dict.fromkeys(paths, 0.0)
        for way, odd in zip(ways.values(), odds, strict=True):
            shares = self._weigh(way) if odd == 1 else dict.fromkeys(way, 1 / len(way))
            chances |= {option: share * odd / sum(odds) for option, share in shares.items()}
        return chances

    def _score(self, logits: Floats, path: list[int], at: int) -> float:
        # An option's last token may merge with what follows it: `")` is a way to write `"`.
        tokens = self._vocabulary.starting_like(path[at]) if at == len(path) - 1 else [path[at]]
        return float(logits[tokens].max())

    def _free_text(self, banned_after: Callable[[list[int]], list[int]]) -> Iterator[str]:
        """Each token's text, which is empty within a character, until the model ends its turn."""
        start = self._prompt + self._template.encode(self._text)
        stream = self._template.tokenizer.decode_stream()
        written: list[int] = []
        while True:
            logits = self._logits(start + written)
            logits[self._vocabulary.control + banned_after(written)] = -np.inf
            token = int(logits.argmax())
            if token == self._template.end:
                return
            written.append(token)
            yield stream.step(token) or ""


def _ends_sentence(piece: str) -> bool:
    return piece.rstrip().endswith((".", "!", "?"))


def _quotes(content: str) -> list[int]:
    return [found.start() for found in _ESCAPE_OR_QUOTE.finditer(content) if found[0] == '"']


def _closing(content: str, quotes: list[int]) -> list[int]:
    return [at for at in quotes if content.startswith(_AFTER_STRING, at + 1)]


def _end_of_unclosed(content: str) -> int:
    """The model may forget a string's last quote, and still close the call."""
    text = content.rstrip()
    return len(text) - (text.endswith(")") and text.count(")") > text.count("("))


def _unescaped(content: str) -> str:
    escaped = _ESCAPE_OR_QUOTE.sub(lambda found: '\\"' if found[0] == '"' else found[0], content)
    try:
        return json.loads(f'"{escaped}"', strict=False)
    except ValueError:  # its backslashes are meant as they stand
        return content


def repeats(tokens: list[int]) -> list[int]:
    """The tokens that would complete a second copy of a long run, as a greedy loop does."""
    tail = tokens[1 - REPEAT_TOKENS :]
    ends = range(REPEAT_TOKENS - 1, len(tokens))
    return [tokens[end] for end in ends if tokens[end - len(tail) : end] == tail]
