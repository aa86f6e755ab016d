"""Write the page of figures: ``python -m benchmarks.report NATIVE.json AVX2.json``."""

import json
import math
import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.cases import CASES
from benchmarks.pages import DOCS, fill, table


class Run:
    def __init__(self, path):
        saved = json.loads(Path(path).read_text())
        self.machine, self.seconds, self.errors = saved["machine_info"], {}, {}
        for each in saved["benchmarks"]:
            times = self.seconds.setdefault(each["group"], {})
            contender = each["extra_info"]["contender"]
            times[contender] = each["stats"]["min"]
            self.errors[each["group"], contender] = each["extra_info"].get("error", 0.0)

    def outcome(self, case, peer):
        """A peer's time, and its correct digits if they are few."""
        error, timed = self.errors[case.id, peer], duration(self.seconds[case.id][peer])
        return f"{peer} {timed}" + (f" ({-math.log10(error):.1f} digits)" if error > 1e-8 else "")

    def speed_up(self, case, peer=None):
        """Over ``peer``, or the fastest one."""
        times = self.seconds[case.id]
        return min(times[name] for name in ([peer] if peer else case.peers)) / times["fastcv"]

    def floor(self, case):
        """Per pass, one read of X or the arithmetic of its triangle, whichever takes longer."""
        (n_rows, n_columns, n_passes), rates = case.shape, self.machine["fastcv"]
        reading = 8 * n_rows * (n_columns + 1) / rates["bytes_per_second"]
        return n_passes * max(reading, n_rows * (n_columns + 2) * (n_columns + 3) / rates["flops"])

    def describe(self):
        facts = self.machine["fastcv"]
        return (
            f"{facts['blas']}; fastcv on {facts['vector_bits']}-bit vectors; measured "
            f"{facts['bytes_per_second'] / 1e9:.0f} GB/s and {facts['flops'] / 1e9:.0f} GFLOP/s"
        )


def rounded(value, digits=3):
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(value)))}f}"


def duration(seconds):
    return f"{rounded(seconds)} s" if seconds >= 1 else f"{rounded(1000 * seconds)} ms"


def times(ratio):
    return f"{rounded(ratio)}×"


def speed_row(case, native, avx2):
    seconds, first = native.seconds[case.id], native.speed_up(case, case.peers[0])
    is_met = case.target is None or first >= case.target
    return [
        case.name,
        duration(seconds["fastcv"]),
        "; ".join(native.outcome(case, peer) for peer in case.peers),
        "; ".join(times(native.speed_up(case, peer)) for peer in case.peers),
        f"{case.target:g}×{'' if is_met else ' (missed)'}" if case.target else "",
        duration(native.floor(case)) if case.shape else "",
        "; ".join(times(avx2.speed_up(case, peer)) for peer in case.peers)
        if case.id in avx2.seconds
        else "",
    ]


def cost_row(case, native, _):
    name = case.name if case.section == "Costs" else f"{case.section}: {case.name}"
    row = [name, duration(native.seconds[case.id]["fastcv"])]
    if not case.peers:
        return [*row, "", "", ""]
    cost = 1 / native.speed_up(case)
    limit = f"{case.target:.2g}×{' (missed)' * (cost > case.target)}" if case.target else ""
    return [
        *row,
        f"{case.peers[0]} {duration(native.seconds[case.id][case.peers[0]])}",
        times(cost),
        limit,
    ]


def draw_chart(cases, run):
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    for ax, section in zip(
        figure.subplots(1, 2, sharey=True), ("10-fold", "Leave-one-out"), strict=True
    ):
        own = [case for case in cases if case.section == section]
        colours = {"NumPy": "#8aa9c9", "refits of Ridge": "#d9731a"}
        for i, peer in enumerate(own[0].peers):
            height, ratios = 0.8 / len(own[0].peers), [run.speed_up(case, peer) for case in own]
            places = [row - 0.4 + (i + 0.5) * height for row in range(len(own))]
            style = {"color": colours.get(peer, "#3b6ea5"), "label": peer}
            bars = ax.barh(places, [ratio - 1 for ratio in ratios], height, left=1, **style)
            ax.bar_label(bars, list(map(times, ratios)), padding=2, fontsize=7)
        ax.set_yticks(range(len(own)), [case.name for case in own])
        ax.set(xscale="log", xlim=(0.1, 1000), ylim=(len(own) - 0.5, -0.5))
        ax.set_xlabel("times faster than the peer")
        ax.set_title(section, pad=22)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    figure.savefig(DOCS / "speed.png", dpi=130)


def main(native, avx2):
    cases = [case for case in CASES if case.id in native.seconds]
    machine, facts = native.machine, native.machine["fastcv"]
    versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    parts = [
        f"- Hardware: {machine['cpu']['brand_raw']}, {facts['threads']} threads.\n"
        f"- Python {machine['python_version']}, {versions}.\n"
        f"- Main run: {native.describe()}.\n"
        f"- AVX2 run: {avx2.describe()}."
    ]
    sections = {}
    for case in sorted(cases, key=lambda case: case.cost):
        sections.setdefault("Costs" if case.cost else case.section, []).append(case)
    for section, own in sections.items():
        header, row = (
            ["case", "fastcv", "peers", "speed-up", "target", "floor", "on AVX2"],
            speed_row,
        )
        if own[0].cost:
            header, row = (
                ["case (1M × 20 unless stated)", "time", "baseline", "cost", "at most"],
                cost_row,
            )
        parts += [f"## {section}", table(header, [row(case, native, avx2) for case in own])]
    fill(DOCS / "benchmarks.md", "timings", "\n\n".join(parts))
    draw_chart(cases, native)

    headline = [
        [f"{case.section}, {case.name}", duration(native.seconds[case.id]["fastcv"]), speed]
        for case in cases
        if case.section in ("10-fold", "Leave-one-out")
        and case.name in ("100 × 5", "1M × 20", "20k × 1,000")
        for peers in [sorted(case.peers, key=native.seconds[case.id].get)]
        for speed in [", ".join(f"{times(native.speed_up(case, peer))} {peer}" for peer in peers)]
    ]
    fill(
        DOCS.parent / "README.md",
        "headline",
        table(["job", "time", "faster than"], sorted(headline)),
    )


if __name__ == "__main__":
    main(*map(Run, sys.argv[1:]))
