"""Runs a command that counts instructions, and prints each count beside its target."""

import subprocess
import sys
from collections import Counter

Profile = Counter[str]
FUNCTIONS_SHOWN = 12
# A job, the job that it is compared with, and the ratio that it must stay below.
TARGETS = [
    ("warm sample, neon", "warm sample, c", 1 / 3),
    ("first visit, neon", "libjpeg-turbo, neon", 1.0),
]


def read_profiles(output: str) -> dict[str, Profile]:
    """Returns each job's instructions an image, by function."""
    profiles: dict[str, Profile] = {}
    counts: Profile = Counter()
    for line in output.splitlines():
        kind, number, name = line.split(maxsplit=2)
        if kind == "count":
            counts[name] += int(number)
        else:
            profiles[name] = Counter({key: total // int(number) for key, total in counts.items()})
            counts.clear()
    return profiles


def main(command: list[str]) -> int:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    profiles = read_profiles(output)
    for job, profile in profiles.items():
        print(f"{profile.total():12,}  {job}")
        for function, count in profile.most_common(FUNCTIONS_SHOWN):
            if count >= profile.total() / 200:
                print(f"{count:24,}  {function}")
    if not profiles["libjpeg-turbo, neon"]["jsimd_idct_islow_neon"]:
        sys.exit("libjpeg-turbo did not use NEON, so the comparison is void")
    missed = False
    for job, other, limit in TARGETS:
        ratio = profiles[job].total() / profiles[other].total()
        missed |= ratio >= limit
        verdict = "met" if ratio < limit else "MISSED"
        print(f"{job}: {ratio:.3f} of {other}; target {limit:.3f}: {verdict}")
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
