"""The manual's pages, and their programs as a reader would save and run them."""

import re
from pathlib import Path

from .command import python

ROOT = Path(__file__).parents[2]
API = sorted(ROOT.glob("docs/reference/api/*.md"))
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - set(API))]
"""Those that are written by hand."""

# Runs argv[1] as a program or a notebook's cell. Both providers are scripted servers, and a
# session's microphone and speaker are a user who asks one question and hangs up after the answer.
AS_A_READER = f"""
import ast, asyncio, os, sys
from pathlib import Path
import antiphon.audio as audio
from antiphon.live import Endpoint

class User(audio.DeviceAudio):
    async def open(self): ...
    async def close(self): ...
    async def run(self, host):
        from antiphon.evals import Caller
        await (caller := Caller()).open()
        running = asyncio.create_task(caller.run(host))
        await caller.say(Path({str(ROOT / "tests/fixtures/question.flac")!r}))
        await caller.wait_reply()
        running.cancel()

audio.DeviceAudio = User
url = os.environ["ANTIPHON_URL"]
Endpoint.gemini = lambda: Endpoint(url)
Endpoint.openai = lambda: Endpoint(os.environ.get("SECOND_URL", url), protocol="openai")
sys.path.insert(0, os.getcwd())
source = Path(sys.argv[1]).read_text("utf-8")
code = compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
if cell := eval(code, {{"__name__": "__main__"}}):
    asyncio.run(cell)
"""


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", read(page), re.MULTILINE | re.DOTALL)


def programs(page):
    """A page's Python by the name of its file, which a first line such as `# agent.py` gives."""
    found = {}
    for number, code in enumerate(blocks(page, "python")):
        named = re.match(r"# (\w+\.py)\n", code)
        name = named[1] if named else f"block_{number}.py"
        assert name not in found
        found[name] = code
    return found


def save(page, folder):
    for name, code in programs(page).items():
        (folder / name).write_text(code, encoding="utf-8")


async def run(path, server, env=None, **options):
    """Run a saved program, or a file of tests, and return what it printed."""
    is_test = "def test_" in path.read_text("utf-8")
    runner = ("-m", "pytest", "--asyncio-mode=auto") if is_test else ("-c", AS_A_READER)
    env = {"ANTIPHON_URL": server.url, "no_proxy": "*"} | (env or {})
    async with python(*runner, path, env=env, cwd=path.parent, **options) as child:
        result = await child.finish()
    assert result.status == 0 and "Traceback" not in result.err, f"{path.name}: {result}"
    return result.out
