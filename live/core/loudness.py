"""Whether PCM16 holds any sound. Rough, and without NumPy, which a raw session may never load."""

_LOUD_ENOUGH = 32  # of 32,768: 60 dB below full scale
_QUIET = 330  # 40 dB below
_PAUSE_BYTES = 2 * 720  # 30 ms


def is_loud(pcm: bytes) -> bool:
    return peak_of(pcm) > _LOUD_ENOUGH


def peak_of(pcm: bytes) -> int:
    return max(memoryview(pcm).cast("h")[::7], default=0)


def next_pause(pcm: bytes) -> int | None:
    """How many samples of 24 kHz speech there are up to the end of its first moment of quiet."""
    for start in range(0, len(pcm) - _PAUSE_BYTES + 1, _PAUSE_BYTES // 2):
        if peak_of(pcm[start : start + _PAUSE_BYTES]) < _QUIET:
            return (start + _PAUSE_BYTES) // 2
    return None
