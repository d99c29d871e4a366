import asyncio

import pytest
from websockets.exceptions import InvalidStatus

from antiphon.server import ScriptedServer, ServerError, host
from antiphon.server.gemini import activity, fields
from antiphon.server.gemini.conversation import MAX_WAITING
from support.fields import check_client_message, client_fields
from support.wire import MANUAL, VERTEX, audio, dial, refusal, session, typed, words

START = {"realtimeInput": {"activityStart": {}}}
END = {"realtimeInput": {"activityEnd": {}}}
UNKNOWN = "Invalid JSON payload received. Unknown name"
INVALID = "Request contains an invalid argument."


def voice(name):
    config = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": name}}}
    return {"generationConfig": {"speechConfig": config}}


def declaring(**function):
    return {"tools": [{"functionDeclarations": [{"name": "f", **function}]}]}


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ({"colour": 1}, f"{UNKNOWN} \"colour\" at 'setup'"),
        ({"é" * 200: 1}, UNKNOWN),
        ({"sessionResumption": {"transparent": True}}, f'{UNKNOWN} "transparent"'),
        ({"model": VERTEX, "labels": {}}, f'{UNKNOWN} "labels"'),
        (declaring(parameters={"properties": {"a": {"additionalProperties": False}}}), UNKNOWN),
        (declaring(parameters={}, parametersJsonSchema={}), INVALID),
        (declaring(behavior="SOMETIMES"), "Invalid JSON payload received. Invalid value"),
        (voice("alloy"), "Requested voice api_name 'alloy' is not available for model models/"),
        ({"generationConfig": {"responseModalities": ["TEXT"]}}, "The requested combination"),
        ({"model": ""}, INVALID),
    ],
)
async def test_a_bad_setup_closes_with_1007(scripted_server, setup, reason):
    code, given = await refusal(scripted_server, **setup)
    assert (code, given[: len(reason)]) == (1007, reason)


async def test_proactivity_does_not_exist_on_v1beta(scripted_server):
    path = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
    assert "proactivity" in (await refusal(scripted_server, path, proactivity={}))[1]
    async with session(scripted_server, proactivity={}, **voice("Kore")) as client:
        assert words(await client.ask("Hi."))


@pytest.mark.parametrize(
    ("setup", "messages", "reason"),
    [
        (MANUAL, [START, END], "Precondition check failed."),
        (MANUAL, [START, audio(b""), END], "Precondition check failed."),
        ({}, [START], "Explicit activity control is not supported"),
        ({}, [{"realtimeInput": {"mediaChunks": []}}], "realtime_input.media_chunks is deprecated"),
        ({}, [{"realtimeInput": {"audio": {"data": "!"}}}], "Invalid JSON payload"),
        ({}, [audio(b"ab", rate=1)], INVALID),
        ({}, [typed("Hi.", role=None)], INVALID),
        ({}, [typed("Hi.", role="system")], INVALID),
        ({}, [{"setup": {"model": "again"}}], INVALID),
        ({}, [typed("Hi.") | START], INVALID),
        ({}, [[]], "Invalid JSON payload"),
    ],
)
async def test_a_bad_message_closes_with_1007(scripted_server, setup, messages, reason):
    async with session(scripted_server, **setup) as client:
        await client.send(*messages)
        code, given = await client.closed()
    assert (code, given[: len(reason)]) == (1007, reason)


async def test_input_before_setup_is_refused(scripted_server):
    async with dial(scripted_server) as client:
        await client.send(typed("Hi."))
        assert await client.closed() == (1007, INVALID)


async def test_a_client_that_sends_no_setup_is_not_waited_for(scripted_server, monkeypatch):
    monkeypatch.setattr(host, "SETUP_SECONDS", 0)
    async with dial(scripted_server) as client:
        assert (await client.closed())[0] == 1008


async def test_a_key_is_checked_after_setup_wherever_it_is_sent():
    async with ScriptedServer(api_key="right") as server:
        code, reason = await refusal(server)
        assert code == 1008 and reason.startswith("Method doesn't allow unregistered callers")
        code, reason = await refusal(server, "/?key=%C3%A9")
        assert code == 1007 and reason.startswith("API key not valid")
        for path, headers in [
            ("", {"x-goog-api-key": "right"}),
            ("", {"Authorization": "Bearer right"}),
            ("/any/path?key=right", {}),
        ]:
            async with dial(server, path, additional_headers=headers) as client:
                await client.send({"setup": {"model": "any"}})
                await client.until("setupComplete")


async def test_a_web_page_is_refused_unless_allowed():
    async with ScriptedServer(origins=["http://localhost:3000"]) as server:
        with pytest.raises(InvalidStatus, match="403"):
            async with dial(server, origin="http://localhost:4000"):
                pass
        async with dial(server, origin="http://localhost:3000") as client:
            await client.send({"setup": {"model": "any"}})
            await client.until("setupComplete")


async def test_sessions_are_bounded():
    async with ScriptedServer(max_sessions=1) as server:
        async with session(server), dial(server) as extra:
            assert await extra.closed() == (1011, "Resource has been exhausted (e.g. check quota).")
        async with session(server):
            pass


async def test_a_message_is_bounded(scripted_server):
    async with session(scripted_server) as client:
        # Only the header of a frame: the refusal must not wait for its body.
        client.socket.transport.write(b"\x81\xff" + (20 * 2**20 + 1).to_bytes(8) + bytes(4))
        assert (await client.closed())[0] == 1009


async def test_an_utterance_is_bounded(scripted_server, monkeypatch):
    monkeypatch.setattr(activity, "_MAX_UTTERANCE_BYTES", 1000)
    async with session(scripted_server, **MANUAL) as client:
        await client.send(START, audio(bytes(600)), audio(bytes(600)))
        assert (await client.closed())[0] == 1011


@pytest.mark.parametrize(("size", "count"), [(1, MAX_WAITING + 2), (300_000, 3)])
async def test_input_that_waits_for_a_reply_is_bounded(scripted_server, size, count):
    scripted_server.say(asyncio.Event().wait)
    async with session(scripted_server) as client:
        await client.send(typed("Go."), *[typed("a" * size, complete=False)] * count)
        assert (await client.closed())[0] == 1011


async def test_a_taken_port_is_named(scripted_server):
    port = int(scripted_server.url.rpartition(":")[2])
    with pytest.raises(ServerError, match=f"port {port}: Address already in use"):
        async with ScriptedServer(port=port):
            pass


def test_the_servers_fields_are_the_services(test_data):
    def paths(shape, prefix):
        shape = shape[0] if isinstance(shape, list) else shape
        if (
            not isinstance(shape, dict)
            or "anyOf" in shape
            or prefix == "contextUpdate.tools.tools."
        ):
            return
        for name, inner in shape.items():
            yield prefix + name
            yield from paths(inner, f"{prefix}{name}.")

    listed = client_fields(test_data)
    expected = {path for path in listed if ".audioTranscription." not in path}
    assert set(paths(fields.MESSAGE, "")) == expected
    for platform, only in [("vertex", fields.VERTEX_ONLY), ("gemini_api", fields.GEMINI_ONLY)]:
        restricted = [path for path, field in listed.items() if field["platform"] == platform]
        assert {".".join(path.split(".")[-2:]) for path in restricted} == only


@pytest.mark.parametrize(
    "message",
    [
        {"setup": {"colour": 1}},
        {"setup": {"sessionResumption": {"transparent": True}}},
        {"setup": {"generationConfig": {"responseModalities": ["SMELL"]}}},
        {"client_content": {}},
        {"clientContent": {"turnComplete": "yes"}},
        {"clientContent": {"turns": {}}},
        {"realtimeInput": {"mediaChunks": []}},
        {"contextUpdate": {"tools": {"tools": [{"functionDeclarations": [{"title": "f"}]}]}}},
    ],
)
def test_the_check_of_our_own_messages_can_fail(message, test_data):
    check_client_message(typed("Hi."), "gemini_api", test_data)
    with pytest.raises(AssertionError):
        check_client_message(message, "gemini_api", test_data)
