"""Input pipelines in the styles that training scripts use, each run unchanged by both loaders.

`python -m benchmarks.workloads` prints their table. A new one is a function in one of the modules
that `measuring.py` imports, which gives a DataLoader's arguments for a `Material`.
"""

import os

os.environ.setdefault("HF_HUB_OFFLINE", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("YOLO_OFFLINE", "1")
os.environ.setdefault("YOLO_AUTOINSTALL", "0")
