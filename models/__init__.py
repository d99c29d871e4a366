"""Fetching and running the small speech models that `vad/`, `live/` and `server/` share.

Nothing is imported here, since each model brings a runtime that is slow to load and may be absent.
Those runtimes read their settings as they load, and report to their makers unless told not to.
"""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
