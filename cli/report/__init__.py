"""A recording as one page, which needs no server and no network.

The page says only what the recording shows, and says so where that does not show something.

`story.py` turns the events that were logged into the entries of each turn (`exchanges.py`) and
stretches of time (`lanes.py`, `notices.py`), which `transcript.py` and `sections.py` write as HTML.
`sound.py` and `received.py` prepare the tracks, and `page.py` puts it all in one file with the
scripts that draw the timeline.
"""

from .page import write_report

__all__ = ["write_report"]
