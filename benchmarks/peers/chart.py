"""The main figures as an SVG of bars: the median, with a whisker over the range of the rounds."""

from statistics import median

from .comparisons import NAMES
from .table import number, sessions

PANELS = ("speech", "microphone", "session_cpu", "start", "memory", "capacity")
COLUMNS = 3
WIDTH, HEIGHT, MARGIN = 310, 165, 20
LABEL, BAR, PITCH = 88, 160, 23


def chart(comparison, results):
    width = COLUMNS * WIDTH + MARGIN
    height = len(PANELS) // COLUMNS * HEIGHT + MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
    ]
    for index, name in enumerate(PANELS):
        down, across = divmod(index, COLUMNS)
        parts.append(f'<g transform="translate({MARGIN + across * WIDTH} {down * HEIGHT + 30})">')
        parts += [*_panel(comparison, name, results[name]), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(comparison, name, figures):
    cost = comparison.costs.get(name)
    title = cost.title if cost else f"{comparison.capacities[name].title} (more is better)"
    yield f'<text font-size="13" font-weight="bold">{title}</text>'
    scale = BAR / (max(map(max, figures.values())) or 1)
    for index, client in enumerate(comparison.clients):
        rounds, y = figures[client], 22 + index * PITCH
        middle, low, high = (LABEL + pick(rounds) * scale for pick in (median, min, max))
        text = number(median(rounds) * cost.scale) if cost else sessions(rounds[0])
        colour = "#0b7285" if client == "antiphon" else "#b6bec7"
        yield f'<text x="{LABEL - 8}" y="{y + 4}" text-anchor="end">{NAMES[client]}</text>'
        yield f'<path d="M{LABEL} {y - 8}H{middle:.1f}v16H{LABEL}z" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {y}H{high:.1f}" stroke="#1f2328"/>'
        yield f'<text x="{high + 6:.1f}" y="{y + 4}">{text}</text>'
