"""Two gateways on one PostgreSQL, behind HAProxy with the manual's configuration and TLS."""

import asyncio
import os
import re
import shutil
import signal
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme

from antiphon.live import Store
from antiphon.server import ScriptedServer
from support.browser import open_page
from support.either import knowledge
from support.phone import gateway_command, until_stored
from support.postgres import PASSWORD, shared_server
from support.speech import speech

pytestmark = pytest.mark.real

MANUAL = Path(__file__).parents[2] / "docs/recipes/several-machines.md"
AGENT = '''
import asyncio, os
from antiphon.live import Agent
from antiphon.tools import ToolContext, tool

@tool(dedupe=True, timeout=600)
async def book(day: str) -> str:
    """Book an appointment."""
    with open("bookings", "a") as bookings:
        print(day, file=bookings)
    print("Booking", flush=True)
    await asyncio.sleep(600 if day == "a slow day" else 0)
    return "REF-1"

def hang_up(context: ToolContext) -> str:
    """End the call."""
    context.end_conversation()
    return "Say goodbye."

agent = Agent(f"Process {os.getpid()}", tools=[book, hang_up], greeting="Greet them.")
'''


@dataclass
class Site:
    url: str
    gateways: dict
    model: ScriptedServer
    store: Store
    bookings: Path

    @property
    def serving(self):
        """The gateway that last had the model speak."""
        return self.gateways[int(self.model.prompts[-1].instructions.split()[1])]

    def call(self):
        return next(iter(self.gateways.values())).call(call_id="CA1")


@pytest.fixture
async def site(scripted_server, tmp_path, monkeypatch):
    if not (haproxy := shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("HAProxy is not installed")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    authority.cert_pem.write_to_path(tmp_path / "authority")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority"))
    (tmp_path / "agent.py").write_text(AGENT)
    async with AsyncExitStack() as stack:
        database = stack.enter_context(shared_server().database())
        front = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"https://127.0.0.1:{front.getsockname()[1]}"
        options = "--url", scripted_server.url, "--store", database, "--public-url", url
        env = {"ANTIPHON_TURN_MODELS": "off", "ANTIPHON_PAGE_TOKEN": "the-token"}
        one, two = [
            await stack.enter_async_context(
                gateway_command("agent.py", *options, env=env, cwd=tmp_path)
            )
            for _ in range(2)
        ]
        config = re.search(r"```haproxy\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
        for theirs, ours in {
            ":443": f"fd@{front.fileno()}",
            "/etc/haproxy/voice.pem": str(tmp_path / "pem"),
            "10.0.0.1:8080": one.url.removeprefix("http://"),
            "10.0.0.2:8080": two.url.removeprefix("http://"),
        }.items():
            assert theirs in config
            config = config.replace(theirs, ours)
        (tmp_path / "haproxy.cfg").write_text(config)
        proxy = await asyncio.create_subprocess_exec(
            haproxy, "-db", "-f", tmp_path / "haproxy.cfg", pass_fds=[front.fileno()]
        )
        stack.push_async_callback(proxy.wait)
        stack.callback(proxy.kill)
        gateways = {each.child.process.pid: each for each in (one, two)}
        yield Site(url, gateways, scripted_server, Store(database), tmp_path / "bookings")


@pytest.mark.parametrize("day", ["Tuesday", "a slow day"])
async def test_a_caller_comes_back_after_kill_9_and_the_booking_has_run_once(site, day):
    model, finishes = site.model, day == "Tuesday"
    model.say("Welcome.")
    model.call("book", day=day)
    model.hear("Book me in.")
    if finishes:
        model.say("Booked.")
    async with site.call() as call:
        await call.wait_reply()
        await call.say(speech())
        await (first := site.serving).child.expect("Booking")
        if finishes:
            await call.wait_reply()
            await until_stored(site.store, 2)
        model.call("book", day=day)  # a model that makes sure
        model.say("Sorry, we were cut off.")
        first.child.process.kill()
        await call.wait_reply()
        second, known = site.serving, knowledge(model.prompts[-1])
        assert call.streams == 2 and second is not first

        model.call("hang_up")
        await call.say(speech())
        await call.wait_ended()
    assert site.bookings.read_text() == f"{day}\n"
    assert "Welcome." in known and day in known and ("REF-1" in known) == finishes
    stored = site.store.read("twilio:CA1")
    assert [turn.played_text for turn in stored.turns][-2:] == ["Sorry, we were cut off.", "Done."]
    assert call.close_reason == "already_ended"
    result = await second.child.finish(signal.SIGTERM)
    assert 'ended="tool"' in result.err and PASSWORD not in str(result)


async def test_a_draining_gateway_keeps_its_call_and_the_other_takes_new_ones(site):
    async with site.call() as call:
        await call.wait_reply()
        (leaving := site.serving).child.process.send_signal(signal.SIGTERM)
        await leaving.child.expect("draining", "stderr")
        for _ in range(3):
            async with leaving.call() as new:
                await new.wait_reply()
                assert site.serving is not leaving and new.streams == 1
        await call.say(speech("yes"))
        await call.wait_reply()
        assert site.serving is leaving and call.streams == 1
    assert (await leaving.child.finish()).status == 0


async def test_the_page_comes_back_after_kill_9(site):
    from playwright.async_api import expect

    model = site.model
    model.say("Welcome.")
    model.call("book", day="Tuesday")
    model.say("Booked.")
    async with open_page(ignore_https_errors=True) as page:
        told = expect(page.get_by_role("log"))
        await page.goto(f"{site.url}/?token=the-token")
        await page.get_by_role("button", name="Start call").click()
        await told.to_contain_text("Welcome.", timeout=60_000)
        await page.get_by_role("textbox", name="Message").fill("Book me in.")
        await page.keyboard.press("Enter")
        await until_stored(site.store, 2)
        model.call("book", day="Tuesday")
        model.say("Sorry, we were cut off.")
        (first := site.serving).child.process.kill()
        await told.to_contain_text("Sorry, we were cut off.", timeout=60_000)
        await expect(page.locator("#calls")).to_contain_text("Booked.")
    assert site.serving is not first and "Book me in." in knowledge(model.prompts[-1])
    assert site.bookings.read_text() == "Tuesday\n"
