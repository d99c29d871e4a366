import asyncio
import json
import signal
import ssl
import sys
from contextlib import asynccontextmanager
from subprocess import PIPE
from types import SimpleNamespace

import psutil
import pytest
import trustme

from antiphon.cli.main import main
from support.wire import dial, session, words

LINES = [
    {"from": "client", "message": {"setup": {"model": "m"}}},
    {"from": "server", "message": {"setupComplete": {}}},
]


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "wire.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in LINES))
    return str(path)


@asynccontextmanager
async def serving(*args):
    command = ["-m", "antiphon.cli", "serve", "--port", "0", *args]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=PIPE, stderr=PIPE
    )
    try:
        line = (await process.stdout.readline()).decode()
        assert line.startswith("Listening on "), await process.stderr.read()
        yield SimpleNamespace(url=line.split()[-1], process=process)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_it_says_how_to_use_it_and_stops_cleanly(recording, stop):
    async with serving("--replay", recording) as server, session(server) as client:
        server.process.send_signal(stop)
        assert (await client.closed())[0] == 1001
        out, err = await server.process.communicate()
    assert (server.process.returncode, err) == (0, b"")
    assert f"antiphon talk --url {server.url}" in out.decode()


async def test_it_says_how_to_reach_a_recording_of_openai(tmp_path):
    greeting = {"type": "session.created"}
    (path := tmp_path / "wire.jsonl").write_text(
        json.dumps({"from": "server", "message": greeting})
    )
    async with serving("--replay", str(path)) as server:
        async with dial(server, "?model=any") as client:
            assert await client.until("type") == [greeting]
        server.process.terminate()
        out, _ = await server.process.communicate()
    (advice,) = [line for line in out.decode().splitlines() if "antiphon talk" in line]
    assert advice.endswith(f"antiphon talk --url {server.url} --protocol openai")


async def test_tls_a_key_and_an_origin(recording, tmp_path):
    authority, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert := str(tmp_path / "cert.pem"))
    issued.private_key_pem.write_to_path(key := str(tmp_path / "key.pem"))
    page = "http://localhost:3000"
    tls = ["--tls-cert", cert, "--tls-key", key]
    access = ["--api-key", "sesame", "--allow-origin", f"{page}/"]
    async with serving("--replay", recording, *tls, *access) as server:
        async with dial(server, "/?key=sesame", ssl=trusting, origin=page) as client:
            await client.send(LINES[0]["message"])
            await client.until("setupComplete")
        async with dial(server, "/?key=barley", ssl=trusting) as client:
            await client.send(LINES[0]["message"])
            assert (await client.closed())[0] == 1007
        server.process.terminate()
        out, err = await server.process.communicate()
    assert b"API key not valid" in err
    assert b"sesame" not in out + err and b"barley" not in out + err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--replay", "absent.jsonl"], "Cannot read absent.jsonl"),
        (["--replay", __file__], "line 1: not JSON"),
        (["--replay", "x", "--chat-model", "y"], "uses no model"),
        (["--tls-key", "key.pem"], "needs --tls-cert"),
        (["--tls-cert", "absent.pem"], "No such file"),
        (["--tls-cert", __file__], "no PEM certificate"),
        (["--api-key", ""], "is empty"),
    ],
)
def test_wrong_input_gets_one_line(args, message, capsys):
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as caught:
        main(["serve", *args])
    assert signal.getsignal(signal.SIGTERM) == before
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code == 2 and message in line


async def test_a_taken_port_shows_before_any_model_loads(scripted_server):
    command = ["-m", "antiphon.cli", "serve", "--port", scripted_server.url.rpartition(":")[2]]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=PIPE)
    (line,) = (await process.communicate())[1].splitlines()
    assert process.returncode == 1 and line.startswith(b"antiphon: Cannot listen on port")


@pytest.mark.real
@pytest.mark.timeout(1200)
async def test_the_real_models_answer_and_end_with_the_server():
    async with serving() as server:
        async with session(server, model="models/antiphon-local") as client:
            await client.send({"realtimeInput": {"text": "What is the capital of France?"}})
            assert "Paris" in words(await client.until("generationComplete", timeout=300))
        children = psutil.Process(server.process.pid).children()
        server.process.terminate()
        assert await server.process.wait() == 0
    assert children and not any(child.is_running() for child in children)
