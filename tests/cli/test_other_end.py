"""`talk` goes where the environment says. Nothing here connects."""

import pytest

from support.command import python

SAYING_WHERE = """
import sys
import antiphon.live

def connect(agent, endpoint, **options):
    raise antiphon.live.LiveError(f"{endpoint.protocol} {endpoint.api_key} {endpoint.url}")

antiphon.live.connect = connect
from antiphon.cli.main import main
main(["talk", "--say", "Hello", *sys.argv[1:]])
"""
VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "true"}


async def talk(**env):
    async with python("-c", SAYING_WHERE, env=VERTEX | env) as child:
        return await child.finish()


async def test_the_vertex_switch_outranks_a_key():
    result = await talk(
        GOOGLE_API_KEY="a-key", GOOGLE_CLOUD_PROJECT="p", GOOGLE_CLOUD_LOCATION="europe-west4"
    )
    assert "wss://europe-west4-aiplatform.googleapis.com/" in result.err


async def test_the_switch_alone_does_not_fall_back_to_the_local_server():
    result = await talk()
    assert result.status == 2 and "GOOGLE_CLOUD_PROJECT" in result.err


BOTH_KEYS = {"GEMINI_API_KEY": "g-key", "OPENAI_API_KEY": "o-key"}
LOCAL = "ws://127.0.0.1:1"


@pytest.mark.parametrize(
    ("flags", "env", "where"),
    [
        ([], {"OPENAI_API_KEY": "o-key"}, "openai o-key wss://api.openai.com/"),
        ([], BOTH_KEYS, "gemini g-key wss://generativelanguage"),
        (["--protocol", "openai"], BOTH_KEYS, "openai o-key wss://api.openai.com/"),
        (["--url", LOCAL], BOTH_KEYS, f"gemini None {LOCAL}"),
        (["--url", LOCAL, "--protocol", "openai"], BOTH_KEYS, f"openai None {LOCAL}"),
        (["--url", LOCAL], BOTH_KEYS | {"ANTIPHON_PROTOCOL": "openai"}, f"openai None {LOCAL}"),
        (["--protocol", "openai"], BOTH_KEYS | {"ANTIPHON_URL": LOCAL}, f"openai None {LOCAL}"),
        (["--url", LOCAL], {"ANTIPHON_PROTOCOL": "grpc"}, "ANTIPHON_PROTOCOL must be"),
    ],
)
async def test_the_protocol_is_chosen_and_no_key_goes_to_a_named_url(flags, env, where):
    async with python("-c", SAYING_WHERE, *flags, env=env) as child:
        assert where in (await child.finish()).err
