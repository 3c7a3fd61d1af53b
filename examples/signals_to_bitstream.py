"""My CSV files to a bitstream that learns them:  python examples/signals_to_bitstream.py [DATA]

DATA has a folder of CSV files for each class. Without it, a made-up fan's vibration is used.
"""

import sys
from pathlib import Path

import numpy as np

import trispike

folder = Path("trispike-example")
RATE_HZ, ROWS = 1000, 64


def write_fan_recordings(data: Path) -> Path:
    """An accelerometer on a fan that is sound, out of balance, or has a worn bearing."""
    random = np.random.default_rng(1)
    time_s = np.arange(ROWS) / RATE_HZ
    for name, unbalance, rattle in (("sound", 0.3, 0), ("unbalanced", 1, 0), ("worn", 0.3, 0.5)):
        (data / name).mkdir(parents=True, exist_ok=True)
        for number in range(50):
            turn = 2 * np.pi * (random.uniform(45, 55) * time_s + random.random())
            x = unbalance * np.sin(turn) + rattle * np.sin(5 * turn) + random.normal(0, 0.15, ROWS)
            y = 9.81 + unbalance * np.cos(turn) + random.normal(0, 0.15, ROWS)
            table = np.column_stack((time_s, x, y))
            path = data / name / f"{number}.csv"
            np.savetxt(path, table, "%.4f", ",", header="time (s),x,y", comments="")
    return data


data = Path(sys.argv[1]) if len(sys.argv) > 1 else write_fan_recordings(folder / "fan")

choice = trispike.choose_design("signal", data)
print(*choice.reasons, sep="\n")

network = trispike.train(choice.design, data, folder / "signals.npz").network
score = trispike.evaluate(network, data)
print(f"{score.accuracy:.1%} of {score.samples} held-out samples are right")

check = trispike.verify(choice.design, data, folder=folder)
if check.mismatches:
    sys.exit(f"The Verilog differs from the model in {check.mismatches[0]}")
print(f"The Verilog equals the model on {check.samples} samples")

built = trispike.build(choice.design, folder)
print(f"{built.bitstream} runs at {built.clock_mhz:g} MHz. With it on the board:")
print(f"  trispike eval {folder}/signals.npz --data {data} --on PORT")
