import asyncio
import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from twilio.request_validator import RequestValidator, get_signature_algorithm
from twilio.twiml.voice_response import VoiceResponse
from websockets.exceptions import InvalidStatus

from antiphon.gateway import is_from_carrier
from antiphon.gateway.doors import Doors
from antiphon.live import Store
from antiphon.server.clock import on_virtual_time
from support.phone import CREDENTIALS, PUBLIC, exchange

URL = "wss://example.com/media"
SHA256 = {"X-Twilio-Webhooks-Signature-Settings": "key=SK1,algorithm=HMAC_SHA256"}


def signed(url, token="12345"):
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, {})}


@given(
    st.text(min_size=1),
    st.from_regex(r"wss://[a-z]{1,9}\.example(:8443)?(/[\w%-]{1,9}){1,3}", fullmatch=True),
)
def test_what_twilios_package_signs_is_let_in_and_nothing_else(token, url):
    assert is_from_carrier("twilio", url, signed(url, token), token)
    assert not is_from_carrier("twilio", url, signed(url, token + "x"), token)
    assert not is_from_carrier("twilio", url + "x", signed(url, token), token)


@pytest.mark.parametrize("form", [f"{URL}/", "wss://example.com:443/media"])
def test_twilio_may_sign_another_form_of_the_url(form):
    assert is_from_carrier("twilio", URL, signed(form), "12345")
    assert is_from_carrier("twilio", form, signed(URL), "12345")


@pytest.mark.parametrize("host", ["example.com", "[2001:db8::1]"])
def test_twilio_may_leave_out_any_port_but_signs_no_other(host):
    url = f"wss://{host}:8443/media"
    assert is_from_carrier("twilio", url, signed(f"wss://{host}/media"), "12345")
    assert not is_from_carrier("twilio", url, signed(f"wss://{host}:9443/media"), "12345")


@pytest.mark.parametrize("algorithm", ["HMAC_SHA1", "hmac_sha256", "HMAC_SHA512", ""])
@pytest.mark.parametrize("used", ["HMAC_SHA1", "HMAC_SHA256"])
def test_a_signatures_algorithm_is_read_as_twilios_package_reads_it(algorithm, used):
    twilio, settings = RequestValidator("12345"), f"key=SK1, algorithm={algorithm}"
    signature = twilio.compute_signature(URL, {}, used)
    headers = {"X-Twilio-Signature": signature, "X-Twilio-Webhooks-Signature-Settings": settings}
    valid = twilio.validate(URL, {}, signature, get_signature_algorithm(settings))
    assert is_from_carrier("twilio", URL, headers, "12345") == valid


def test_a_signature_with_sha256_counts_only_if_the_header_says_so():
    signature = {"X-Twilio-Signature": "b2XWR52Fa0xYn61qqQpaYYp6OCvoQZ17vQdGyo+dyMA="}
    assert is_from_carrier("twilio", URL, signature | SHA256, "12345")
    assert not is_from_carrier("twilio", URL, signature, "12345")


@pytest.mark.parametrize("credential", [None, ""])
def test_without_a_credential_no_proof_is_good(credential):
    assert not is_from_carrier("twilio", URL, signed(URL, ""), credential)
    assert not is_from_carrier("telnyx", URL, {"x-telnyx-streaming-auth-token": ""}, credential)


@pytest.mark.parametrize("query", ["token=a+b/c=", "x=1&token=a%2Bb%2Fc%3D"])
def test_texml_has_only_the_url_for_its_token(query):
    assert is_from_carrier("telnyx", f"{URL}?{query}", {}, "a+b/c=")


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/twilio", {}),
        ("/twilio", signed(f"{PUBLIC}/twilio", "another")),
        ("/twilio", signed("https://voice.example/twilio", CREDENTIALS["twilio"])),
        ("/twilio", signed(f"{PUBLIC}/other", CREDENTIALS["twilio"])),
        ("/twilio", {"X-Twilio-Signature": "é"}),
        ("/twilio?token=twilio-secret", {}),
        (
            "/twilio",
            signed("wss://old.example/twilio", CREDENTIALS["twilio"])
            | {"X-Forwarded-Host": "old.example"},
        ),
        ("/telnyx", {}),
        ("/telnyx", {"x-telnyx-streaming-auth-token": "telnyx-secre"}),
        ("/telnyx", {"x-telnyx-streaming-auth-token": CREDENTIALS["twilio"]}),
        ("/telnyx?token=TELNYX_STREAM_TOKEN", {}),
    ],
)
@on_virtual_time
async def test_a_caller_without_proof_never_reaches_the_model(path, headers, log):
    async with exchange() as line:
        with pytest.raises(InvalidStatus, match="403"):
            await line.socket(path, headers)
        assert not line.server.connections and line.gateway.calls == 0
    [said] = log()
    assert "no valid" in said and "secret" not in said


@on_virtual_time
async def test_a_route_is_closed_until_its_variable_is_set(monkeypatch, log):
    monkeypatch.setenv("TWILIO_AUTH_TOKEN", " ")
    monkeypatch.setenv("TELNYX_STREAM_TOKEN", "telnyx-secret\n")
    async with exchange(credentials=None) as line, line.call("telnyx"):
        with pytest.raises(InvalidStatus, match="403"):
            await line.socket("/twilio", signed(f"{PUBLIC}/twilio", ""))
        assert log() == ['refused route="twilio" why="TWILIO_AUTH_TOKEN is not set"']


LOCAL = {"host": "localhost:80", "origin": "http://localhost:80"}
OUTSIDE = {"host": "voice.example", "origin": "https://voice.example"}
PROXIED = {"host": "127.0.0.1:80", "origin": "https://voice.example"}


@pytest.mark.parametrize(
    ("host", "public_url", "token", "target", "headers", "let_in"),
    [
        ("127.0.0.1", None, "", "/talk", LOCAL, True),
        ("::1", None, "", "/talk", {"host": "[::1]:80", "origin": "http://[::1]:80"}, True),
        ("127.0.0.1", None, "", "/talk", LOCAL | {"origin": "https://other.example"}, False),
        ("127.0.0.1", None, "", "/talk", LOCAL | {"origin": "http://localhost:81"}, False),
        ("127.0.0.1", None, "", "/talk", LOCAL | {"origin": "null"}, False),
        ("127.0.0.1", None, "", "/talk", {"host": "localhost:80"}, False),
        ("127.0.0.1", None, "", "/talk", OUTSIDE, False),  # a name that was rebound, or a tunnel
        ("127.0.0.1", None, "", "/talk", LOCAL | {"x-forwarded-for": "192.0.2.1"}, False),
        ("127.0.0.1", PUBLIC, "", "/talk", LOCAL, False),
        ("0.0.0.0", None, "", "/talk", LOCAL, False),
        ("0.0.0.0", None, "", "/talk?token=", LOCAL, False),
        ("127.0.0.1", None, "t", "/talk", LOCAL, False),
        ("0.0.0.0", None, "t", "/talk?token=t", OUTSIDE, True),
        ("0.0.0.0", None, "t", "/talk?token=tt", OUTSIDE, False),
        ("0.0.0.0", None, "t", "/talk?token=t", PROXIED, False),
        ("127.0.0.1", PUBLIC, "t", "/talk?token=t", PROXIED, True),
    ],
)
def test_the_page_needs_its_token_unless_all_is_local(
    host, public_url, token, target, headers, let_in
):
    doors = Doors(host, 80, public_url, {"page": token})
    assert (doors.objection("page", target, headers) is None) == let_in


def test_a_cookie_stands_for_one_token_only():
    doors, other = (Doors("0.0.0.0", 80, None, {"page": token}) for token in "ab")
    headers = OUTSIDE | {"cookie": f"x=1; antiphon_page={doors.page.cookie}"}
    assert doors.objection("page", "/talk", headers) is None
    assert other.objection("page", "/talk", headers) == "no valid token"


async def answer_to(request_line, gateway):
    reader, writer = await asyncio.open_connection(*gateway.url[7:].split(":"))
    writer.write(f"{request_line}\r\n\r\n".encode())
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    return head, body


@pytest.mark.parametrize("request_line", ["GET /healthz HTTP/1.1", "GET /healthz/?a HTTP/1.0"])
@on_virtual_time
async def test_health_needs_no_credential(request_line):
    async with exchange(max_calls=4) as line, line.call():
        assert line.gateway.url.startswith("http://127.0.0.1:")
        head, body = await answer_to(request_line, line.gateway)
    assert head.startswith(b"HTTP/1.1 200")
    assert json.loads(body) == {"status": "ok", "calls": 1, "max_calls": 4}


@pytest.mark.parametrize("path", ["/healthz", "/", "/twilio", "/nothing"])
@on_virtual_time
async def test_head_gets_the_headers_of_get_and_no_body(path):
    async with exchange() as line:
        head, body = await answer_to(f"GET {path} HTTP/1.1", line.gateway)
        assert body and await answer_to(f"HEAD {path} HTTP/1.1", line.gateway) == (head, b"")
        head, _ = await answer_to(f"POST {path} HTTP/1.1", line.gateway)
    assert head.startswith(b"HTTP/1.1 405") and b"Allow: GET, HEAD" in head


@on_virtual_time
async def test_the_twiml_is_what_twilios_package_writes(tmp_path):
    expected = VoiceResponse()
    expected.connect().stream(url="wss://voice.example/a&b/twilio")
    for _ in range(2):
        stream = expected.connect().stream(url="wss://voice.example/a&b/twilio")
        stream.parameter(name="antiphon_rejoin", value="true")
    store = Store(tmp_path / "calls.db")
    async with exchange(public_url="https://voice.example/a&b/", store=store) as line:
        ours, theirs = line.gateway.markup("twilio"), str(expected)
    assert ElementTree.canonicalize(ours, strip_text=True) == ElementTree.canonicalize(theirs)


@on_virtual_time
async def test_the_texml_asks_for_sound_both_ways_and_no_redial_and_shows_no_token():
    async with exchange() as line:
        [stream] = ElementTree.fromstring(line.gateway.markup("telnyx")).iterfind("Connect/Stream")
    assert stream.attrib == {
        "url": f"{PUBLIC}/telnyx?token=TELNYX_STREAM_TOKEN",
        "bidirectionalMode": "rtp",
        "codec": "PCMU",
        "bidirectionalCodec": "PCMU",
        "enableReconnect": "false",
    }
