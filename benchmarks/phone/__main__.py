"""python -m benchmarks.phone [MEASURE...]: phone calls with real speech, through the gateway.

The measures are `antiphon`, `echo_off`, `turns`, `workers`, `pipecat`, `delay` and `soak`. With
none named it runs them all, in about half an hour, and rewrites their figures in the manual.
"""

import asyncio
import sys
from statistics import median

from ..barge_in.corpus import DATA
from ..page import hardware, judged, publish_block, row
from . import measures
from .bridge import PIPECAT, antiphon, pipecat
from .callers import real_turns


def crowd_rows(name, found, target):
    held = f"{found.held}, with {1e3 * found.window.lateness:.0f} ms at worst"
    if found.next_was_the_rigs:
        held += "; the rig could drive no more"
    return [
        (f"{name}: calls", str(target or ""), judged(held, met=found.held >= (target or 0))),
        ("… CPU for each, ms/s", "", f"{1e3 * found.window.cpu:.1f}"),
        ("… end of speech to first sound, at that load", "", f"{1e3 * found.window.delay:.0f} ms"),
    ]


def memory_row(found, target):
    figure = judged(f"{found.megabytes:.1f}", met=not target or found.megabytes < target)
    return "… memory for each, MB", f"< {target}" if target else "", figure


async def main(chosen):
    turns, rows, one = real_turns(DATA / "audio/turns"), [], None
    if "antiphon" in chosen:
        one = await measures.crowd(antiphon, turns)
        rows += [*crowd_rows("One core", one, 50), memory_row(one, 3)]
    if "echo_off" in chosen:
        found = await measures.crowd(lambda: antiphon("--no-echo-cancellation"), turns)
        rows += crowd_rows("One core, without echo cancellation", found, None)
    if "turns" in chosen:
        found = await measures.crowd(lambda: antiphon(models=True), turns)
        rows += crowd_rows("One core, with the `turns` models", found, None)
    if "workers" in chosen:
        found = await measures.crowd(lambda: antiphon(workers=2), turns)
        rows += crowd_rows("Two workers", found, one and round(1.7 * one.held))
    if "pipecat" in chosen:
        found = await measures.crowd(pipecat, turns)
        name = f"Pipecat {PIPECAT}'s Twilio transport, one core"
        rows += [*crowd_rows(name, found, None), memory_row(found, None)]
    if "delay" in chosen:
        added = [1e3 * each for each in await measures.added_delay(turns)]
        figure = f"{median(added):.1f} ms ({min(added):.1f} to {max(added):.1f})"
        rows += [("The gateway's part of a turn", "20 ms", judged(figure, met=median(added) <= 20))]
    if "soak" in chosen:
        early, late = await measures.soak(turns)
        figure = judged(f"{early:.1f} and {late:.1f} MB", met=late < 1.05 * early)
        rows += [("Memory after 200 and 1,000 calls, with a store", "Flat", figure)]
    lines = [row("Measure", "Target", "Measured"), "|---|---|---|", *(row(*each) for each in rows)]
    return "\n".join([*lines, "", f"On {hardware()}."])


if __name__ == "__main__":
    every = {"antiphon", "echo_off", "turns", "workers", "pipecat", "delay", "soak"}
    if not every.issuperset(sys.argv[1:]):
        sys.exit(__doc__)
    if not DATA.is_dir():
        sys.exit("The recordings are absent: set ANTIPHON_TEST_DATA.")
    table = asyncio.run(main(sys.argv[1:] or every))
    print(table) if sys.argv[1:] else publish_block("phone", table)
