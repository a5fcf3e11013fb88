"""Factories of small data sets on disk."""

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = ("across", "down", "spots")


def write_images(directory, class_size=8, seed=0, classes=CLASSES, size=(24, 32)):
    """Write stripes and spots in noise. The first image of the first class looks like the second class."""
    rng, (y, x) = np.random.default_rng(seed), np.indices(size)
    patterns = (np.sin(y), np.sin(x), np.sin(x) * np.sin(y) * 2)
    for code, name in enumerate(classes):
        (directory / name).mkdir(parents=True)
        for index in range(class_size):
            pattern = patterns[1 if (code, index) == (0, 0) else code]
            pixels = (128 + 30 * pattern + rng.normal(0, 14, size)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(directory / name / f"image_{index}.png")
    return directory


def write_signals(directory, class_size=7):
    rng = np.random.default_rng(1)
    for name, frequency in (("slow", 0.2), ("fast", 1.1)):
        (directory / name).mkdir(parents=True)
        for index in range(class_size):
            np.savetxt(directory / name / f"{index}.txt", np.sin(frequency * np.arange(128)) + rng.normal(0, 0.5, 128))
    return directory


def make_table(labels, column_count=6, seed=2):
    codes = pd.factorize(pd.Series(labels))[0]
    values = np.random.default_rng(seed).normal(size=(len(labels), column_count))
    values[np.arange(len(labels)), codes % column_count] += 2.5
    return pd.DataFrame(values, columns=[f"m{index}" for index in range(column_count)]).assign(label=labels)


def write_table(path, frame):
    frame.to_csv(path, index=False)
    return path


def write_edge_cases(directory):
    """Write edge cases, and return their paths by name."""
    binary, gaps = make_table(["a", "b"] * 10), make_table(["a", "b", "c"] * 8)
    gaps.iloc[::5, 1], gaps.iloc[::7, -1] = np.nan, None
    tables = {
        "two classes": binary,
        "no labels": binary.drop(columns="label"),
        "one class": make_table(["a"] * 9),
        "a class of one": make_table(["a", "b"] * 6 + ["c"]),
        "one of each": make_table(["a", "b"]),
        "one column": make_table(["a", "b", "c"] * 6, column_count=1),
        "wide": make_table(["a", "b", "c"] * 4, column_count=80),
        "gaps": gaps,
        "constant and offset": binary.assign(m2=1.0, m3=binary.m0, m4=binary.m4 + 1e12),
        "all constant": binary.assign(**dict.fromkeys(binary.columns[:-1], 1.0)),
        "markup": make_table(["<b>钢&板</b>", "=1+1", "%s{}"] * 6).rename(columns={"m0": "<img src=x>"}),
    }
    paths = {name: write_table(directory / f"{name}.csv", frame) for name, frame in tables.items()}
    mixed = write_images(directory / "mixed", class_size=4)
    Image.new("RGB", (9, 40), "teal").save(mixed / "down" / "色.png")
    (mixed / "down" / "broken.png").write_bytes(b"no picture")
    return paths | {
        "mixed images": mixed,
        "tiny images": write_images(directory / "tiny", class_size=4, size=(2, 3)),
        "unlabelled images": write_images(directory / "flat", classes=("all",)) / "all",
        "signals": write_signals(directory / "signals"),
    }
