"""Finds the most sessions or calls that a program holds, in few tries, since each takes long."""

MOST = 400
"""The rig itself could not drive many more."""
PRECISION = 0.05


async def highest(holds, first):
    """Double the count until `holds(count)` fails, then bisect to within `PRECISION`."""
    held, failed, count = 0, None, first
    while held < MOST and (failed is None or failed - held > max(1, PRECISION * held)):
        if await holds(count):
            held = count
        else:
            failed = count
        count = min(2 * held, MOST) if failed is None else (held + failed) // 2
    return held
