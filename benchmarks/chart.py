"""Draws the README's chart: python -m benchmarks.chart build/benchmark.json docs/speed.svg"""

import json
import sys
from pathlib import Path

from benchmarks.recipes import DALI, FIRST_VISIT, STOCK, TF_DATA, WARM

LABELS = {
    STOCK: "torch's DataLoader",
    DALI: "DALI on the CPU",
    TF_DATA: "tf.data",
    FIRST_VISIT: "fastloader, first visit",
    WARM: "fastloader, later visits",
}
WIDTH, LEFT, LONGEST, ROW, TOP = 720, 180, 410, 32, 44


def bar(place, label, speed, fastest, stock):
    y, length = TOP + place * ROW, round(speed / fastest * LONGEST)
    colour = "#0969da" if label.startswith("fastloader") else "#8c959f"
    return (
        f'<text x="{LEFT - 10}" y="{y + 16}" text-anchor="end">{label}</text>'
        f'<rect x="{LEFT}" y="{y}" width="{length}" height="22" fill="{colour}"/>'
        f'<text x="{LEFT + length + 8}" y="{y + 16}">{speed:,.0f} ({speed / stock:.1f}×)</text>'
    )


def chart(results):
    speeds = {label: results[name]["images_a_second"] for name, label in LABELS.items()}
    fastest, stock = max(speeds.values()), speeds[LABELS[STOCK]]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {TOP + len(speeds) * ROW}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="14" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LEFT}" y="26" font-weight="bold">Images a second, on two cores</text>',
        *(bar(place, *item, fastest, stock) for place, item in enumerate(speeds.items())),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    figures, picture = map(Path, sys.argv[1:])
    picture.write_text(chart(json.loads(figures.read_text())["cases"]["train"]), "utf-8")
