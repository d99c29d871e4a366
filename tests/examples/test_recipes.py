"""The manual's programs do what their pages say. `test_docs.py` only sees that each one runs."""

import asyncio
import json
import runpy
import signal
import socket
from contextlib import asynccontextmanager
from subprocess import PIPE

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from websockets.asyncio.client import connect as open_socket
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

from antiphon.audio.samples import to_mulaw
from antiphon.live import Agent, Store
from antiphon.server import ScriptedServer, SimulatedCarrier, on_virtual_time
from antiphon.tools import approve_all
from support.command import ANTIPHON, antiphon, python
from support.either import calling, knowledge, speaker
from support.manual import run, save
from support.phone import CREDENTIALS, exchange, gateway_command
from support.speech import speech

pytestmark = pytest.mark.long


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """`saved("page", "name.py")` is that program's path, in the folder that the test is in."""
    monkeypatch.chdir(tmp_path)

    def path_of(page, name):
        save(f"docs/{page}.md", tmp_path)
        return tmp_path / name

    return path_of


@pytest.fixture
def loaded(saved):
    return lambda page, name: runpy.run_path(str(saved(page, name)))


async def talk(path, server, *arguments):
    result = await antiphon("talk", path, "--url", server.url, "--text", *arguments)
    assert result.status == 0, result
    return result


async def test_the_tutorials_agent_answers_under_talk_and_in_its_program(saved, scripted_server):
    for _ in range(2):
        scripted_server.call("weather", city="Oslo")
        scripted_server.say("Sunny.")
    result = await talk(saved("tutorial", "agent.py"), scripted_server, "--say", "Oslo?")
    assert "sunny in Oslo" in result.out
    scripted_server.hear("And now?")
    printed = await run(saved("tutorial", "main.py"), scripted_server)
    assert printed == "Tool:  weather {'city': 'Oslo'}\nYou:   And now?\nAgent: Sunny.\n"


async def test_the_desktop_assistant_remembers_its_last_run(saved, scripted_server):
    program = saved("recipes/desktop-assistant", "desktop.py")
    scripted_server.hear("How full is the disk?", "What did I ask?")
    scripted_server.call("free_disk_space")
    scripted_server.say("There is room.")
    assert "How full is the disk? → There is room." in await run(program, scripted_server)
    await run(program, scripted_server)
    known = knowledge(scripted_server.prompts[-1])
    assert "How full is the disk?" in known and " GB" in known and "What did I ask?" in known
    assert "What did I ask?" in (await antiphon("sessions", "show", "desktop")).out


async def test_the_phone_line_greets_and_hangs_up(saved, scripted_server):
    scripted_server.say("Hello.")
    scripted_server.call("hang_up")
    scripted_server.say("Goodbye.")
    flags = "--url", scripted_server.url, "--public-url", "wss://voice.example"
    async with gateway_command(saved("recipes/phone-line", "shop.py"), *flags) as gateway:
        async with gateway.call(via=gateway.url) as call:
            await call.wait_reply()
            await call.say(speech())
            await call.wait_ended()
        assert (len(call.replies), call.close_reason) == (2, "tool")
        assert (await gateway.child.finish(signal.SIGTERM)).status == 0


async def test_billing_takes_the_call_with_its_history_and_gives_it_back(saved, scripted_server):
    for name, reply in (("to_billing", "Billing here."), ("to_desk", "The desk again.")):
        scripted_server.call(name)
        scripted_server.say(reply)
    turns = "--say", "What do I owe?", "--say", "When are you open?", "--json"
    result = await talk(saved("recipes/hand-off", "clinic.py"), scripted_server, *turns)
    said = [(turn["agent"], turn["played_text"]) for turn in result.turns]
    assert said == [("billing", "Billing here."), ("desk", "The desk again.")]
    billing = scripted_server.prompts[1]
    assert "bills" in billing.instructions and "What do I owe?" in knowledge(billing)


async def test_a_card_is_neither_heard_nor_kept(saved, scripted_server):
    scripted_server.say("It is 4111 1111 1111 1111.")
    scripted_server.say("I cannot read that out.")
    turn = "--say", "Repeat this: 4111 1111 1111 1111.", "--json"
    result = await talk(saved("recipes/guard", "support.py"), scripted_server, *turn)
    assert [turn["played_text"] for turn in result.turns] == ["", "I cannot read that out."]
    assert "Repeat this: [card]." in (await antiphon("sessions", "list")).out
    assert b"4111 1" not in Store.default().path.read_bytes()


@on_virtual_time
async def test_a_pizza_needs_approval_and_is_ordered_once(loaded, tmp_path):
    agent = loaded("recipes/side-effects", "pizza.py")["agent"]

    async def order(line, count):
        line.server.call("order_pizza", kind="funghi", count=count)
        return (await line.ask("Pizza, please.")).tool_calls[0]

    async with calling("gemini", agent) as line:
        assert (await order(line, 2)).status == "refused"
    async with calling("gemini", agent, approve=approve_all) as line:
        first = await order(line, 2)
        line.server.drop()
        assert (await order(line, 2)).reused_from == first.id
        assert "one to ten" in (await order(line, 11)).error
    assert (tmp_path / "orders.txt").read_text() == "2 funghi\n"


async def test_talk_asks_before_the_first_pizza_and_orders_no_second(saved, scripted_server):
    for _ in range(2):
        scripted_server.call("order_pizza", kind="funghi")
        scripted_server.say("On its way.")
    program = saved("recipes/side-effects", "pizza.py")
    command = "talk", program, "--url", scripted_server.url, "--text"
    async with python(*ANTIPHON, *command, stdin=PIPE, cwd=program.parent) as child:
        for line in ("A funghi.", "y", "A funghi, I said."):
            child.type(line)
        child.process.stdin.close()
        result = await child.finish()
    assert (result.err.count("Allow order_pizza"), result.out.count("is placed")) == (1, 2), result
    assert program.with_name("orders.txt").read_text() == "1 funghi\n"


async def test_the_call_moves_to_openai_with_the_question_and_its_voice(saved, scripted_server):
    scripted_server.fail_reply("quota", times=100)
    async with ScriptedServer("Still here.") as second:
        second.hear("Are you there?")
        env = {"SECOND_URL": second.url}
        printed = await run(saved("recipes/failover", "failover.py"), scripted_server, env)
    assert printed.startswith("Moved to gpt-realtime")
    assert "Are you there?" in knowledge(second.prompts[-1]) and "marin" in str(second.setups)


@pytest.mark.parametrize(
    ("page", "name", "output"),
    [
        ("recipes/failover", "rehearsal.py", "gemini-3.8-live says: Still here.\n"),
        ("recipes/notebook", "block_0.py", "Lima.\n"),
        ("recipes/notebook", "plain.py", "Lima.\nSantiago.\n"),
        ("reference/redaction", "no_cards.py", "My card is [card].\n"),
        (
            "reference/store",
            "remember.py",
            "1 My name is Ada. -> Noted.\n2 What is my name? -> Ada.\n",
        ),
    ],
)
async def test_a_program_prints_what_its_page_says(saved, scripted_server, page, name, output):
    scripted_server.say("Lima.")
    scripted_server.say("Santiago.")
    assert await run(saved(page, name), scripted_server) == output


@pytest.mark.real
@pytest.mark.timeout(900)  # The first run downloads the models.
async def test_the_eval_shows_that_the_new_prompt_has_lost_the_address(saved):
    command = "eval", saved("recipes/eval", "evals.py"), "--repeats", 1, "--json"
    async with python(*ANTIPHON, *command, patience=800) as child:
        result = await child.finish()
    outcomes = {(r["agent"], r["scenario"]): r["outcome"] for r in json.loads(result.out)["runs"]}
    assert outcomes == {
        ("old", "books"): "passed",
        ("old", "knows the way"): "passed",
        ("new", "books"): "passed",
        ("new", "knows the way"): "failed",
    }, result


async def test_a_line_of_ones_own_carries_the_reply_and_hangs_up(
    loaded, scripted_server, monkeypatch
):
    monkeypatch.setenv("ANTIPHON_URL", scripted_server.url)
    monkeypatch.setenv("no_proxy", "*")
    async with serve(loaded("reference/audio", "line.py")["answer"], "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with open_socket(url, proxy=None) as line:
            await line.send(to_mulaw(speech()[::2]))
            assert len(await line.recv()) == 160
    await scripted_server.wait_until(lambda: scripted_server.connections[0].close_code == 1000)


@on_virtual_time
async def test_an_audio_of_ones_own_plays_a_reply(loaded):
    room = loaded("reference/audio", "empty_room.py")["EmptyRoom"]()
    async with calling("gemini", audio=room) as line:
        assert (await line.ask("Hello?")).played_text == "Fine."


@on_virtual_time
async def test_a_timer_reports_its_progress_and_then_its_end(loaded):
    agent = Agent(tools=[loaded("reference/tools", "timer.py")["timer"]])
    async with calling("gemini", agent, audio=speaker()) as line:
        line.server.call("timer", minutes=2)
        await line.session.send_text("Two minutes.")
        finished = await line.until("tool_finished")
        await line.settle()
    assert round(finished.at / 60) == 2 and "The time is up." in line.knows
    assert "minutes_left" in str(line.server.received)


@on_virtual_time
async def test_a_pin_is_checked_and_never_reaches_the_model(loaded):
    agent = Agent(tools=[loaded("reference/gateway", "pin.py")["check_pin"]], greeting="Ask.")
    async with exchange(agent) as phone:
        phone.server.call("check_pin")
        phone.server.say("Please key your PIN.")
        async with phone.call() as call:
            await call.wait_reply()
            await call.press("1234")
            assert (await phone.until("tool_finished")).call.result == "Correct."
            await call.wait_reply()
    assert "1234" not in knowledge(phone.server.prompts[-1])


@on_virtual_time
async def test_each_patient_has_a_conversation_of_their_own(loaded, tmp_path):
    store = Store(tmp_path / "calls.db")
    async with exchange(
        loaded("reference/gateway", "patients.py")["on_call"], store=store
    ) as phone:
        async with phone.call(parameters={"patient": "7"}) as call:
            await call.say(speech())
            await call.wait_reply()
        await phone.until_idle()
    assert store.latest() == "patient:7"


async def test_a_starlette_route_takes_only_signed_calls(loaded, scripted_server, monkeypatch):
    monkeypatch.setenv("ANTIPHON_URL", scripted_server.url)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", CREDENTIALS["twilio"])
    route = WebSocketRoute("/twilio", loaded("reference/gateway", "route.py")["twilio"])
    async with served(Starlette(routes=[route])) as address:
        with pytest.raises(InvalidStatus, match="403"):
            await open_socket(f"ws://{address}/twilio", proxy=None)
        options = {"credential": CREDENTIALS["twilio"], "via": f"http://{address}"}
        async with SimulatedCarrier("wss://voice.example/twilio", **options) as call:
            await call.say(speech())
            assert (await call.wait_reply()).sound


@asynccontextmanager
async def served(application):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(uvicorn.Config(application, log_config=None, lifespan="off"))
        serving = asyncio.create_task(server.serve([listening]))
        try:
            yield f"127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving
