"""Endpoints, credentials, proxies, certificates, and the errors of a first connection."""

import asyncio
import logging
import socket
import ssl
import sys
import traceback
import types
from http import HTTPStatus

import pytest
import trustme

from antiphon.live import Agent, ConfigurationError, Endpoint, LinkError, NoEndpoint, connect
from antiphon.live.providers.gemini.provider import Gemini, model_path
from antiphon.live.runtime import credentials as fetching
from antiphon.server.clock import on_virtual_time
from support.peer import MANUAL, audio, handle, hum, listening, pause

KEY = "AIza-very-secret"


async def headers_for(endpoint):
    return (await fetching.fetch(Gemini(endpoint), endpoint, timeout=60)).headers


async def failure(endpoint, agent=MANUAL):
    events = []
    with pytest.raises(LinkError) as raised:
        async with connect(agent, endpoint, on_event=events.append):
            pass
    assert events[-1].error is raised.value
    return raised.value


@pytest.mark.parametrize(
    ("close", "cure"),
    [
        ((1007, "API key not valid. Please pass a valid API key."), "GEMINI_API_KEY"),
        ((1008, "models/x is not found for API version v1beta"), "gemini-3.8-live"),
        ((1007, "Requested voice api_name 'alloy' is not available"), "Puck"),
        ((1007, 'Invalid JSON payload received. Unknown name "x"'), "Remove that option"),
        ((1011, "You exceeded your current quota"), "billing"),
    ],
)
@on_virtual_time
async def test_a_refused_setup_names_cause_and_cure_and_is_not_retried(close, cure):
    async with listening() as peer:
        peer.setups.append(close)
        error = await failure(Endpoint(peer.url, proxy=None))
    assert close[1].rstrip(".") in str(error) and cure in str(error)
    assert (error.stage, error.code, len(peer.wires)) == ("setup", close[0], 1)


@on_virtual_time
async def test_each_stage_has_a_deadline_and_an_error_that_names_it():
    async def never():
        await asyncio.Future()

    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"ws://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no handshake within 10 s" in str(await failure(Endpoint(url, proxy=None)))
    assert "refused" in str(error := await failure(Endpoint(url, proxy=None)))
    assert error.stage == "connect"
    assert (await failure(Endpoint(url, token=never))).stage == "credentials"
    async with listening() as peer:
        peer.setups.append(1000)
        error = await failure(Endpoint(peer.url, proxy=None))
    assert "did not answer setup within 10 s" in str(error) and "affective" in str(error)


@on_virtual_time
async def test_a_credential_shows_in_no_log_error_or_repr(caplog):
    caplog.set_level(logging.DEBUG)
    async with listening(logger=logging.Logger("the other end", logging.CRITICAL)) as peer:
        endpoint = Endpoint(f"{peer.url}/live?key={KEY}-in-url", KEY, proxy=None)
        peer.setups.append((1007, f"API key {KEY} or {KEY}-in-url not valid"))
        errors = [await failure(endpoint)]
        assert peer.wire.socket.request.headers["x-goog-api-key"] == KEY
    errors.append(await failure(endpoint))
    shown = [caplog.text, repr(endpoint), *(e.reason for e in errors)]
    assert KEY not in "".join([*shown, *(t for e in errors for t in traceback.format_exception(e))])


@on_virtual_time
async def test_a_key_from_the_environment_never_goes_to_a_custom_url(monkeypatch):
    async with listening() as peer:
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        monkeypatch.setenv("ANTIPHON_URL", peer.url)
        monkeypatch.setenv("no_proxy", "*")
        async with connect(MANUAL):
            request = peer.wire.socket.request
    assert KEY not in f"{request.path} {request.headers}"


@on_virtual_time
async def test_a_redirect_is_not_followed_with_the_key():
    async with listening() as elsewhere:

        def redirect(connection, _):
            response = connection.respond(HTTPStatus.FOUND, "")
            response.headers["Location"] = elsewhere.url
            return response

        async with listening(process_request=redirect) as peer:
            error = await failure(Endpoint(peer.url, KEY, proxy=None))
    assert (error.code, elsewhere.wires) == (302, [])


@on_virtual_time
async def test_an_expired_token_is_renewed_through_its_function():
    tokens = iter(["auth_tokens/1", "auth_tokens/2", "auth_tokens/3"])

    async def fetch():
        return next(tokens)

    async with listening() as peer:
        peer.setups.append((1011, "Token has expired"))
        async with connect(MANUAL, Endpoint(peer.url, token=fetch, proxy=None)) as session:
            await peer.send(handle("H1"))
            await peer.wire.drop(1011, "Token has expired")
            await session.wait_for("Active")
    sent = [wire.socket.request.headers["Authorization"] for wire in peer.wires]
    assert sent == [f"Token auth_tokens/{n}" for n in (1, 2, 3)]
    assert peer.wire.handle == "H1"


async def test_a_proxy_and_an_authority_from_the_environment_are_honoured(monkeypatch, tmp_path):
    asked = []

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", peer.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")

        async def pump(source, sink):
            while data := await source.read(65536):
                sink.write(data)
            sink.close()

        await asyncio.gather(
            pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True
        )

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with (
        listening(ssl=context) as peer,
        await asyncio.start_server(tunnel, "127.0.0.1") as proxy,
    ):
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        endpoint = Endpoint(peer.url.replace("ws", "wss"))
        assert "SSL_CERT_FILE" in str(await failure(endpoint))
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        async with connect(MANUAL, endpoint) as session:
            assert session.phase == "Active"
    assert asked == [[b"CONNECT", f"127.0.0.1:{peer.port}".encode()]] * 2


async def test_sessions_that_share_a_tls_read_buffer_each_get_their_own_frames_whole():
    authority, trust = trustme.CA(), ssl.create_default_context()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(trust)

    async def heard_at(level):
        async with listening(ssl=context) as peer:
            endpoint = Endpoint(peer.url.replace("ws", "wss"), proxy=None, ssl=trust)
            async with connect(MANUAL, endpoint) as session:
                await session.send_text("Hum.")
                await both.wait()
                await peer.wire.send(audio(20, level))
                return await anext(e.pcm async for e in session if e.type == "model_audio")

    both = asyncio.Barrier(2)
    heard = await asyncio.gather(heard_at(1000), heard_at(2000))
    assert heard == [hum(20, level=1000), hum(20, level=2000)]


@on_virtual_time
async def test_giving_up_on_connect_closes_the_socket_properly():
    async def enter():
        async with connect(MANUAL, Endpoint(peer.url, proxy=None)):
            pytest.fail("setup was never answered")

    async with listening() as peer:
        peer.setups.append(1000)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(enter(), 1)
        await pause()
        assert peer.wire.socket.close_code == 1000


def test_the_environment_is_read_in_the_stated_order(monkeypatch):
    with pytest.raises(NoEndpoint, match=r"GEMINI_API_KEY.*antiphon serve"):
        Endpoint.from_env()
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "True")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    assert (Endpoint.from_env().platform, Endpoint.from_env().project) == ("vertex", "p")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
    monkeypatch.setenv("GOOGLE_API_KEY", "second")
    assert Endpoint.from_env().api_key == "second"
    monkeypatch.setenv("GEMINI_API_KEY", "first")
    assert Endpoint.from_env().api_key == "first"


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us-central1", "us-central1-aiplatform.googleapis.com"),
    ],
)
async def test_vertex_has_a_host_for_each_kind_of_location(location, host):
    endpoint = Endpoint.vertex("p", location, token="t")
    assert endpoint.url.startswith(f"wss://{host}/ws/google.cloud.aiplatform.v1beta1.")
    assert (
        model_path(endpoint, "m") == f"projects/p/locations/{location}/publishers/google/models/m"
    )
    assert await headers_for(endpoint) == {"Authorization": "Bearer t"}


def test_express_mode_and_ephemeral_tokens_have_routes_of_their_own():
    assert model_path(Endpoint.vertex(api_key="k"), "m") == "publishers/google/models/m"
    assert Endpoint.gemini(token="auth_tokens/x").url.endswith("BidiGenerateContentConstrained")


async def test_default_credentials_are_refreshed_and_name_their_quota_project(monkeypatch):
    import google.auth

    credentials = types.SimpleNamespace(valid=False, token=None, quota_project_id="billed")
    credentials.refresh = lambda _: vars(credentials).update(valid=True, token="fresh")
    monkeypatch.setattr(google.auth, "default", lambda scopes: (credentials, "p"))
    headers = await headers_for(Endpoint.vertex("p"))
    assert headers == {"Authorization": "Bearer fresh", "x-goog-user-project": "billed"}
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(ConfigurationError, match=r"\[vertex\]"):
        await headers_for(Endpoint.vertex("p"))


@pytest.mark.parametrize("url", ["localhost:8000", "https://x", "ws://", "ws://x:port"])
def test_a_url_that_is_no_websockets_is_refused(url):
    with pytest.raises(ConfigurationError, match="ws://"):
        Endpoint(url)


async def test_a_key_cannot_add_a_header():
    with pytest.raises(ConfigurationError, match="line break"):
        async with connect(Agent(), Endpoint("ws://127.0.0.1:1", "key\r\nHost: other")):
            pass


@on_virtual_time
async def test_the_password_of_a_proxy_that_is_not_valid_stays_out_of_the_error():
    error = await failure(Endpoint("ws://127.0.0.1:1", proxy="http://ada:hunter2@127.0.0.1:1/path"))
    assert "proxy" in str(error) and "hunter2" not in str(error)


async def test_tls_to_a_plain_server_names_the_cure():
    async with listening() as peer:
        error = await failure(Endpoint(peer.url.replace("ws:", "wss:"), proxy=None))
    assert "use ws://" in str(error)
