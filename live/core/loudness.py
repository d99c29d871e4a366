"""Whether PCM16 holds any sound. Rough, and without NumPy, which a raw session may never load."""

_LOUD_ENOUGH = 32  # of 32,768: 60 dB below full scale


def is_loud(pcm: bytes) -> bool:
    return peak_of(pcm) > _LOUD_ENOUGH


def peak_of(pcm: bytes) -> int:
    return max(memoryview(pcm).cast("h")[::7], default=0)
