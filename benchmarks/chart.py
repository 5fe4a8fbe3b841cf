"""Draws the README's chart: python -m benchmarks.chart build/benchmark.json docs/speed.svg"""

import json
import sys
from pathlib import Path

from benchmarks.recipes import DALI, FIRST_VISIT, MLX_DATA, STOCK, TF_DATA, TURBOLOADER, WARM

PEERS = {STOCK: "torch's DataLoader", **{it: it for it in (MLX_DATA, DALI, TURBOLOADER, TF_DATA)}}
WORKLOADS = {
    "plain_class": "A hand-written dataset class",
    "timm_randaugment": "timm with RandAugment",
    "dino_multicrop": "DINO's ten crops",
    "coco_detection": "COCO detection",
    "voc_segmentation": "VOC segmentation",
    "diffusers_finetune": "Diffusion fine-tuning",
    "webdataset_pil": "webdataset",
    "open_clip_csv": "open_clip",
    "hf_vit_processor": "Hugging Face's ViT processor",
    "cv2_albumentations": "OpenCV and albumentations",
    "yolo_mosaic": "Ultralytics' mosaic",
    "gpt_memmap": "Tokens from a memory map",
}
GREY, PALE, BLUE = "#8c959f", "#80b8f5", "#0969da"
WIDTH, LEFT, LONGEST, ROW, BAR = 720, 230, 410, 30, 24


def text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}" {style}>{words}</text>'


def row(y, label, ratios, scale):
    """`ratios` has one or two bars, each by its colour."""
    yield text(LEFT - 10, y + 17, label, 'text-anchor="end"')
    height = BAR // len(ratios)
    for place, (colour, ratio) in enumerate(ratios.items()):
        top, length = y + place * height, round(ratio * scale)
        yield f'<rect x="{LEFT}" y="{top}" width="{length}" height="{height}" fill="{colour}"/>'
        yield text(LEFT + length + 6, top + height // 2 + 4, f"{ratio:.1f}×", 'font-size="12"')


def folder_rows(results):
    def ratio(name):
        return results[name]["images_a_second"] / results[STOCK]["images_a_second"]

    rows = {PEERS[name]: {GREY: ratio(name)} for name in sorted(PEERS, key=ratio)}
    return rows | {"fastloader": {PALE: ratio(FIRST_VISIT), BLUE: ratio(WARM)}}


def workload_rows(results):
    def bars(figures):
        both = {PALE: figures["ratio_without_index"], BLUE: figures["ratio"]}
        return {colour: ratio for colour, ratio in both.items() if ratio}

    return {label: bars(results[name]) for name, label in WORKLOADS.items()}


def chart(cases):
    panels = {
        "ImageFolder with the usual training transforms": folder_rows(cases["train"]),
        "Whole pipelines, with only the import changed": workload_rows(cases["workloads"]),
    }
    longest = max(max(bars.values()) for rows in panels.values() for bars in rows.values())
    parts, y = [text(10, 24, "Speed against torch's DataLoader", 'font-weight="bold"')], 36
    for x, colour, words in (380, PALE, "first visit to a file"), (560, BLUE, "later visits"):
        parts.append(f'<rect x="{x}" y="12" width="14" height="14" fill="{colour}"/>')
        parts.append(text(x + 20, 24, words))
    for title, rows in panels.items():
        parts.append(text(LEFT, y + 24, title, 'font-weight="bold"'))
        y += 34
        for label, bars in rows.items():
            parts += row(y, label, bars, LONGEST / longest)
            y += ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 6}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="14" fill="#1f2328">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    figures, picture = map(Path, sys.argv[1:])
    picture.write_text(chart(json.loads(figures.read_text())["cases"]), "utf-8")
