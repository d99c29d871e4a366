import gc
import os
import signal
import sys
from pathlib import Path

import hypothesis
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Only a test marked `real` may have the models, which every other would have to download.
MODEL_SWITCHES = "ANTIPHON_TURN_MODELS", "ANTIPHON_LOCAL_VOICE"
os.environ.update(dict.fromkeys(MODEL_SWITCHES, "off"))
# NumPy's idle threads spin, on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without bytecode, every worker and every child process compiles the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell's background job ignores Ctrl-C, and so would the children that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
# By default Hypothesis fails an example that took 200 ms, as any may on a busy computer.
hypothesis.settings.register_profile(
    "untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("untimed")

CREDENTIALS = (
    "ANTIPHON_PAGE_TOKEN",
    "ANTIPHON_PROTOCOL",
    "ANTIPHON_URL",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_ENDPOINT",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_LOCATION",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_GENAI_USE_ENTERPRISE",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "OPENAI_API_KEY",
    "TELNYX_STREAM_TOKEN",
    "TWILIO_AUTH_TOKEN",
)


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path, request):
    """No test sees a contributor's credentials or writes to their store."""
    for name in CREDENTIALS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    if request.node.get_closest_marker("real"):
        for name in MODEL_SWITCHES:
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def test_data():
    """The folder of recordings that belong to others and so stay outside the project."""
    default = Path(__file__).parents[2] / "shared"
    folder = Path(os.environ.get("ANTIPHON_TEST_DATA", default)).resolve()
    if not (folder / "protocol").is_dir():
        pytest.skip("the recordings are absent: set ANTIPHON_TEST_DATA")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, so the garbage collector need never look through it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More workers than cores, since a test often waits for a child process or a time limit."""
    if os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS"):
        return None
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores + 1, 8)


def pytest_sessionfinish(session):
    """In CI a skipped test is a failure: everything that a test needs is installed there."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
