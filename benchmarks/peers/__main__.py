"""python -m benchmarks.peers: measure every client, and rewrite the docs' tables and chart."""

import argparse
import asyncio
import json
import os
from collections import defaultdict

from ..page import PAGE, hardware, publish_block
from . import environments, measures
from .chart import chart
from .comparisons import COMPARISONS, GEMINI
from .table import table

ROUNDS = {measures.flat_out: 5, measures.real_time: 3}


async def measure(comparison, quick):
    """For each measure and client, its figure in each round."""
    results = defaultdict(lambda: defaultdict(list))

    def note(client, figures):
        print(client, *(f"{name}={figure:.3g}" for name, figure in figures.items()), flush=True)
        for name, figure in figures.items():
            results[name][client].append(figure)

    clients = comparison.clients
    for client in clients:
        note(client, {"size": environments.installed_megabytes(client)})
    for work, rounds in ROUNDS.items():
        for turn in range(1 if quick else rounds):
            for client in clients[turn:] + clients[:turn]:
                note(client, await work(client, comparison.protocol))
    for name, capacity in {} if quick else comparison.capacities.items():
        for client in capacity.clients:
            held = await measures.capacity(client, comparison.protocol, *capacity.options)
            note(client, {name: held})
    return results


def publish(comparison, results, load):
    (environments.HOME / f"{comparison.protocol}.json").write_text(json.dumps(results))
    pins = (pin for client in comparison.clients for pin in environments.PEERS.get(client, ()))
    versions = ", ".join(f"`{pin}`" for pin in dict.fromkeys(pins))
    setting = f"Measured on {hardware()}, with a load of {load:.1f} beforehand, against {versions}."
    publish_block(f"{comparison.protocol} peers", f"{table(comparison, results)}\n\n{setting}")
    if comparison is GEMINI:
        image = PAGE.parents[1] / "images" / "performance.svg"
        image.parent.mkdir(exist_ok=True)
        image.write_text(chart(comparison, results), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocol", choices=COMPARISONS, help="measure this one alone")
    parser.add_argument(
        "--quick", action="store_true", help="one round, no sessions on one core, and only print"
    )
    asked = parser.parse_args()
    chosen = [COMPARISONS[asked.protocol]] if asked.protocol else COMPARISONS.values()
    load = os.getloadavg()[0]
    environments.prepare({client for comparison in chosen for client in comparison.clients})
    for comparison in chosen:
        results = asyncio.run(measure(comparison, asked.quick))
        if asked.quick:
            print(table(comparison, results))
        else:
            publish(comparison, results, load)


if __name__ == "__main__":
    main()
