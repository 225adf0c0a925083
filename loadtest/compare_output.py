"""The comparison's results as a table and a plot. Each cell is a system's best way of calling."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memshard.loadtest.harness import Round, Row, figure, machine

_OUR_COLOUR, _PEER_COLOUR, _FAINT_COLOUR = "#1f6feb", "#6e7781", "#d0d7de"


@dataclass(frozen=True)
class Result:
    """The rounds are by way of calling."""

    name: str
    versions: str
    recall: float
    searches: dict[str, Round]
    unembedded: dict[str, Round]
    writes: dict[str, Round]
    bulk: Round

    @property
    def searches_per_cpu_s(self) -> float:
        return max(one.per_cpu_s for one in self.searches.values())

    @property
    def unembedded_per_cpu_s(self) -> float | None:
        return max((one.per_cpu_s for one in self.unembedded.values()), default=None)

    @property
    def latency_ms(self) -> float:
        return min(one.p50_ms for one in self.searches.values())

    @property
    def writes_per_s(self) -> float:
        return max(one.per_s for one in self.writes.values())

    @property
    def row(self) -> Row:
        kinds = {"search": self.searches, "search without embedding": self.unembedded}
        kinds |= {"write": self.writes, "bulk": {"a message": self.bulk}}
        details = {f"{kind}, {way}": one for kind in kinds for way, one in kinds[kind].items()}
        return Row(f"{self.name} ({self.versions}), recall@10", self.recall, "", None, details)


def table(results: Sequence[Result]) -> str:
    lines = [
        "| System | Recall@10 | Searches per CPU-second | The same without embedding the query "
        "| One search alone, ms | Single writes/s | Bulk messages/s |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for it in results:
        speeds = (it.searches_per_cpu_s, it.unembedded_per_cpu_s, it.latency_ms, it.writes_per_s)
        cells = ["" if speed is None else figure(speed) for speed in (*speeds, it.bulk.per_s)]
        lines.append(f"| {' | '.join([it.name, f'{it.recall:.3f}', *cells])} |")
    versions = ", ".join(dict.fromkeys(result.versions for result in results))
    return "\n".join([*lines, "", f"Measured on {machine()}, with {versions}.", ""])


def plot(results: Sequence[Result], *paths: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "Evidence recall@10": [result.recall for result in results],
        "Searches per CPU-second\n(pale: without embedding)": [
            result.searches_per_cpu_s for result in results
        ],
        "Single writes a second": [result.writes_per_s for result in results],
        "Bulk messages a second": [result.bulk.per_s for result in results],
    }
    names = [result.name for result in results]
    colours = [_OUR_COLOUR if name == "memshard" else _PEER_COLOUR for name in names]
    picture = Figure(figsize=(11, 1.2 + 0.4 * len(results)), layout="constrained")
    all_axes: Any = picture.subplots(1, len(panels), sharey=True)
    for axes, (title, values) in zip(all_axes, panels.items(), strict=True):
        labels = [figure(value) for value in values]
        bars = axes.barh(names, values, color=colours, zorder=2)
        if title.startswith("Searches"):
            spared = [result.unembedded_per_cpu_s or 0 for result in results]
            bars = axes.barh(names, list(map(max, spared, values)), color=_FAINT_COLOUR)
            for index, value in enumerate(spared):
                labels[index] += f" ({figure(value)})" if value else ""
        axes.bar_label(bars, labels, padding=3)
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xticks([])
        axes.margins(x=0.3)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    all_axes[0].invert_yaxis()
    for path in paths:
        picture.savefig(path, dpi=120)
