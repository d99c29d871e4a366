"""`talk` goes where the environment says. Nothing here connects."""

from support.command import python

SAYING_WHERE = """
import antiphon.live

def connect(agent, endpoint, **options):
    raise antiphon.live.LiveError(endpoint.url)

antiphon.live.connect = connect
from antiphon.cli.main import main
main(["talk", "--say", "Hello"])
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
