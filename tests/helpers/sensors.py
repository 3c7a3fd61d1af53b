"""Made-up sensors. Each gives one recording [row, channel] of a class, and files hold those."""

import numpy as np


def tones(label, random, rows=48):
    """Two channels that swing at the class's rate. Easy, so that short tests learn it."""
    phase = 2 * np.pi * (np.arange(rows) / (24, 9, 4, 2.6)[label] + random.random())
    return np.column_stack((np.sin(phase), np.cos(phase))) + random.normal(0, 0.1, (rows, 2))


def vibration(label, random, rows=2048):
    """One channel of a bearing: the shaft's hum, and knocks that ring at the class's pitch."""
    time = np.arange(rows)
    hum = np.sin(2 * np.pi * (time / random.uniform(90, 110) + random.random()))
    knocks = random.random(rows) < (0, 0.01, 0.01, 0.03)[label]
    ring = np.exp(-time[:40] / 10) * np.sin(2 * np.pi * time[:40] / (5, 5, 8, 5)[label])
    return (hum + 2 * np.convolve(knocks, ring)[:rows] + random.normal(0, 0.3, rows))[:, None]


def drifting(label, random, rows=300):
    """Three gas sensors, whose offsets differ between recordings by far more than their answer."""
    time = np.arange(rows)[:, None] / rows
    gains = np.array([[1, 0.5, 0.2], [0.5, 1, 0.2], [0.6, 0.5, 0.8], [1, 1, 0.1]])[label]
    answer = gains * (1 - np.exp(-np.maximum(time - random.uniform(0.1, 0.3), 0) * 6))
    drift = random.normal(0, 0.1, 3) * time + random.normal(400, 30, 3)
    return answer * random.uniform(0.8, 1.25) + drift + random.normal(0, 0.03, (rows, 3))


def gesture(label, random, rows=None):
    """Three axes, of any length. The classes make the same moves in another order."""
    rows = rows or int(random.integers(70, 160))
    time = np.linspace(0, 1, rows)[:, None]
    centres = np.array([[2, 5, 8], [5, 2, 8], [8, 5, 2], [2, 8, 5]])[label] / 10
    moves = np.exp(-(((time - centres - random.normal(0, 0.04, 3)) / 0.1) ** 2))
    return moves * random.uniform(0.6, 1.4, 3) + [0, 0, 9.81] + random.normal(0, 0.15, (rows, 3))


def write_csv(path, values, rate_hz=100, header=None, labels=None):
    """With a time column and headings, unless `header` is empty."""
    path.parent.mkdir(parents=True, exist_ok=True)
    names = ["time_s", *(f"ch{n}" for n in range(values.shape[1]))]
    rows = [[f"{n / rate_hz:.6f}", *(f"{x:.5f}" for x in row)] for n, row in enumerate(values)]
    if labels is not None:
        names.append("label")
        rows = [[*row, str(label)] for row, label in zip(rows, labels, strict=True)]
    lines = [",".join(row) for row in [names if header is None else header, *rows] if row]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_classes(folder, sensor, counts, seed=0, **options):
    """`counts` gives each class's number of recordings."""
    random = np.random.default_rng(seed)
    for label, count in counts.items() if isinstance(counts, dict) else enumerate(counts):
        for number in range(count):
            write_csv(folder / f"c{label}" / f"{number:03}.csv", sensor(label, random, **options))
    return folder
