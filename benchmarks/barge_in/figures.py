"""From outcomes to the figures of the report."""

import math

import numpy as np


def first_after(onset, times):
    return min((at - onset for at in times if at > onset), default=math.inf)


def share(outcomes):
    return f"{np.mean(outcomes):.1%} ({sum(outcomes)}/{len(outcomes)})"


def milliseconds(delays, percentile=50):
    delay = np.percentile(delays, percentile, method="higher")
    return f"{delay * 1000:.0f} ms" if delay < math.inf else "never"
