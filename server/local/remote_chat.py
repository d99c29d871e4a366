"""A chat model behind an OpenAI-compatible endpoint, such as Ollama's or llama.cpp's."""

import json
import logging
import os
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import httpx2

from ..errors import ServerError
from ..model import Call, Prompt, Result, Said
from .template import APOLOGY, MANNER, as_json, result_text

logger = logging.getLogger(__name__)

KEY_VARIABLE = "ANTIPHON_CHAT_API_KEY"
TIMEOUT = httpx2.Timeout(120, connect=5)  # the endpoint may have to load its model first
MAX_TOKENS = 1024
BYTES_A_TOKEN = 4
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class RemoteChat:
    def __init__(self, url: str, model: str | None) -> None:
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise ServerError("The chat URL must look like http://localhost:11434/v1.")
        self._key = key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):  # the HTTP client's error would quote it
            raise ServerError(f"{KEY_VARIABLE} has a line break or a character that is not ASCII.")
        self._model = model
        self._name = f"The chat endpoint at {address.netloc.decode()}"
        self._http = httpx2.AsyncClient(
            base_url=address.copy_with(path="/v1") if address.path == "/" else address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT,
            trust_env=address.host not in LOOPBACK,  # no proxy stands between us and ourselves
        )

    async def __aenter__(self) -> Self:
        """Fail now, not in the first turn, if the endpoint or its model is not there."""
        try:
            with self._errors():
                response = await self._http.get("models")
                await self._check(response)
                names = [model["id"] for model in response.json()["data"] or ()]
            # A server with one model, such as llama.cpp's, answers to any name.
            if len(names) == 1:
                self._model = self._model or names[0]
            elif self._model not in names and f"{self._model}:latest" not in names:
                offer = ", ".join(names[:20]) or "none"
                raise ServerError(f"{self._name} needs a chat model's name. It has: {offer}.")
        except BaseException:
            await self._http.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def count_tokens(self, prompt: Prompt) -> int:
        """An estimate: the endpoint's tokenizer is out of reach."""
        return len(json.dumps([_messages(prompt), _tools(prompt)])) // BYTES_A_TOKEN

    async def reply(self, prompt: Prompt) -> AsyncGenerator[str | Call]:
        body = {"model": self._model, "messages": _messages(prompt), "max_tokens": MAX_TOKENS}
        body |= {"stream": True} | ({"tools": _tools(prompt)} if prompt.tools else {})
        body |= {"tool_choice": "required"} if prompt.must_call else {}
        calls: dict[int, dict[str, str]] = {}
        ending: str | None = None
        with self._errors():
            async with self._http.stream("POST", "chat/completions", json=body) as response:
                await self._check(response)
                async for line in response.aiter_lines():
                    delta, reason = self._read(line)
                    ending = ending or reason
                    if delta.get("content"):
                        yield delta["content"]
                    for part in delta.get("tool_calls") or ():
                        call = calls.setdefault(part.get("index", 0), {"name": "", "arguments": ""})
                        for field in call:
                            call[field] += part["function"].get(field) or ""
        whole = ending not in (None, "length", "content_filter")
        checked = [_checked(prompt, **call, whole=whole) for call in calls.values()]
        if None in checked:
            yield f" {APOLOGY}"
        for call in filter(None, checked):
            yield call

    def _read(self, line: str) -> tuple[Mapping[str, Any], str | None]:
        """What a line adds to the answer, and why the answer ends there, if it does."""
        field, _, data = line.partition(":")
        if field != "data":
            return {}, None
        if data.strip() == "[DONE]":
            return {}, "stop"
        event = json.loads(data)
        if "error" in event:
            raise ServerError(f"{self._name} failed: {self._quote(event['error'])}")
        if not event["choices"]:
            return {}, None
        return event["choices"][0]["delta"], event["choices"][0].get("finish_reason")

    async def _check(self, response: httpx2.Response) -> None:
        if response.status_code in (401, 403):
            raise ServerError(f"{self._name} refused the key. Set {KEY_VARIABLE}.")
        if not response.is_success:
            await response.aread()
            said = self._quote(response.text.strip())
            raise ServerError(f"{self._name} answered {response.status_code}: {said}")

    def _quote(self, said: object) -> str:
        """The endpoint's words go on to our clients, and may repeat its key."""
        return (repr(said).replace(self._key, "[hidden]") if self._key else repr(said))[:300]

    @contextmanager
    def _errors(self) -> Generator[None]:
        try:
            yield
        except httpx2.HTTPError as error:
            raise ServerError(f"{self._name} did not answer ({error!r}). Is it running?") from error
        except (ValueError, LookupError, TypeError) as error:
            raise ServerError(f"{self._name} does not speak OpenAI's chat protocol.") from error


def _checked(prompt: Prompt, name: str, arguments: str, *, whole: bool) -> Call | None:
    """The call, if it is to a declared tool and has an object for its arguments."""
    try:
        # In an answer that was cut, no arguments may mean that they had not begun.
        args = json.loads(arguments or ("{}" if whole else ""))
    except ValueError:
        args = None
    if type(args) is dict and any(tool.name == name for tool in prompt.tools):
        return Call(name, args)  # pyright: ignore[reportUnknownArgumentType]
    logger.warning("Dropped the chat model's call to %r: undeclared or malformed.", name)
    return None


def _tools(prompt: Prompt) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
        }
        for t in prompt.tools
    ]


def _messages(prompt: Prompt) -> list[dict[str, Any]]:
    """Endpoints insist that a result directly follows its call, so the two are sent as a pair."""
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": f"{MANNER}\n\n{prompt.instructions}".strip()}
    ]
    unanswered: list[Call] = []
    for index, entry in enumerate(prompt.history):
        match entry:
            case Said(role, text):
                role = "user" if role == "user" else "assistant"
                if messages[-1]["role"] == role:
                    messages[-1]["content"] += f"\n{text}"
                else:
                    messages.append({"role": role, "content": text})
            case Call():
                unanswered.append(entry)
            case Result(name, response):
                call = next((call for call in unanswered if call.name == name), None)
                if call:
                    unanswered.remove(call)
                id = f"call{index:05}"
                function = {"name": name, "arguments": as_json(call.args if call else {})}
                calls = [{"id": id, "type": "function", "function": function}]
                messages.append({"role": "assistant", "content": "", "tool_calls": calls})
                messages.append(
                    {"role": "tool", "tool_call_id": id, "content": result_text(response)}
                )
    return messages
