"""The photographs that the workloads read, and the files that are made from them."""

import random
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.corpus import jpegs_in

CLASSES = 20


@dataclass(frozen=True)
class Material:
    """`photos` has a folder of JPEGs for each class, and `scratch` what is derived from them."""

    photos: Path
    scratch: Path

    @classmethod
    def of(cls, data, scratch, at_most=300):
        """Takes the JPEGs from a folder of any shape."""

        def write(folder):
            for number, path in enumerate(jpegs_in(data)[:at_most]):
                copy = folder / f"class{number // 4:03}" / f"{number:05}.jpg"
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(path, copy)

        return cls(cls(data, scratch).derived("photos", write), scratch)

    def paths(self, at_most=None):
        return jpegs_in(self.photos)[:at_most]

    def derived(self, name, write):
        """Returns the folder of this name, which `write(folder)` fills if it is not there yet."""
        folder = self.scratch / name
        if not folder.exists():
            self.scratch.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=self.scratch))
            write(draft)
            draft.rename(folder)
        return folder

    def resaved(self, name, change, at_most=None, suffix=".jpg"):
        """Returns the paths of copies of the photographs, after `change(image)`."""

        def write(folder):
            for number, path in enumerate(self.paths(at_most)):
                change(Image.open(path).convert("RGB")).save(folder / f"{number:05}{suffix}")

        return sorted(self.derived(name, write).iterdir())

    def palette_masks(self, at_most):
        """Returns the paths of masks in PASCAL VOC's manner: classes, with 255 along the edges."""

        def write(folder):
            for number, path in enumerate(self.paths(at_most)):
                mask = Image.new("P", size_of(path))
                mask.putpalette([level * 37 % 256 for level in range(768)])
                for label, box in objects_in(path):
                    ImageDraw.Draw(mask).ellipse(box, fill=label, outline=255, width=3)
                mask.save(folder / f"{number:05}.png")

        return sorted(self.derived(f"masks-{at_most}", write).iterdir())


def size_of(path):
    with Image.open(path) as image:
        return image.size


def objects_in(path):
    """Invents a few objects for a photograph, as (label, (left, top, right, bottom))."""
    rng, objects = random.Random(path.name), []
    for _ in range(rng.randrange(1, 8)):
        spans = []
        for side in size_of(path):
            length = round(side * rng.uniform(0.125, 0.5))
            start = rng.randrange(side - length)
            spans.append((start, start + length))
        (left, right), (top, bottom) = spans
        objects.append((rng.randint(1, CLASSES), (left, top, right, bottom)))
    return objects


def caption_of(path):
    return f"a snapshot that shows one {path.parent.name} in front of a plain background"
