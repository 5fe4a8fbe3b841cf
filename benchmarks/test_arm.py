"""Brings the targets of `make bench-aarch64`, which counts instructions, into the report."""

import re
import subprocess

from benchmarks.arm.report import TARGETS
from benchmarks.contenders import ROOT


def test_instruction_counts(pytestconfig, originals, report):
    """Without a cross compiler and qemu, the targets are not judged."""
    command = ["make", "bench-aarch64", f"IMAGES={pytestconfig.option.data.resolve()}"]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout
    totals = re.findall(r"^ {0,4}([\d,]+)  (.+)$", printed, re.MULTILINE)
    counts = {job: int(count.replace(",", "")) for count, job in totals}
    rows = [(job, f"{count / 1e6:.2f}") for job, count in counts.items()]
    report.add_table("Arm, emulated", ["million instructions"], rows, counts)
    for job, other, limit in TARGETS:
        ratio = counts[job] / counts[other] if counts else None
        report.add_target(
            f"instructions: {job} / {other}", ratio, at_most=round(limit, 3), unit="×"
        )
