"""The figures as a Markdown table, each beside its target."""

from statistics import median

from ..page import judged, row
from ..rig.limit import MOST
from .comparisons import NAMES

KEPT_UP = 0.98
TIMES = "\N{MULTIPLICATION SIGN}"


def table(comparison, results):
    clients = comparison.clients
    titles = ["Measure", *(NAMES[client] for client in clients), "Target", "Antiphon's ratio"]
    rows = [row(*titles), "|---" * len(titles) + "|"]
    for name, cost in comparison.costs.items():
        figures = results[name]
        cells = [number(median(figures[c]) * cost.scale) if c in figures else "" for c in clients]
        rows.append(row(cost.title, *cells, *_ratio(figures, cost.most, cost.rivals)))
        if name == "session_cpu":
            rows.append(_delivery(comparison, results))
    for name, capacity in comparison.capacities.items():
        if figures := results.get(name):
            cells = [sessions(figures[c][0]) if c in figures else "" for c in clients]
            cells[0] = judged(cells[0], met=figures["antiphon"][0] >= (capacity.least or 0))
            rows.append(row(capacity.title, *cells, str(capacity.least or ""), ""))
    return "\n".join(rows)


def number(value):
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def sessions(count):
    return f"{count}+" if count == MOST else str(count)


def _ratio(figures, most, rivals):
    """The target, and the median and range of the ratios within each round."""
    rival = min(rivals, key=lambda client: median(figures[client]))
    ratios = [a / b for a, b in zip(figures["antiphon"], figures[rival], strict=True)]
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    figure = f"{median(ratios):.2f}{spread}"
    if most is None:
        return "", f"{figure} {TIMES} {NAMES[rival]}"
    return f"≤ {most:g} {TIMES} {NAMES[rival]}", judged(figure, met=median(ratios) <= most)


def _delivery(comparison, results):
    """CPU means little for a client that fell behind, so only those that kept up are rivals."""
    shares = {client: median(results["delivered"][client]) for client in comparison.clients}
    rivals = [peer for peer in comparison.peers if shares[peer] >= KEPT_UP] or comparison.peers
    cells = [f"{min(share, 1):.0%}" for share in shares.values()]
    cells[0] = judged(cells[0], met=shares["antiphon"] >= KEPT_UP)
    most = 1 if comparison.costs["session_cpu"].most else None
    target, verdict = _ratio(results["session_cpu"], most, rivals)
    ends = (f"CPU {target}, the best peer", verdict) if most else ("", f"CPU {verdict}")
    return row("… audio delivered meanwhile", *cells, *ends)
