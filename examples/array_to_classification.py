"""My array to a classification:  python examples/array_to_classification.py [PORT]

Without a board's serial port the array is virtual. With one, it OVERWRITES your cells.
"""

import json
import subprocess
import sys

import trispike

on = sys.argv[1] if len(sys.argv) > 1 else "model"
network = "trispike-example/array.npz"


def array(*arguments):
    command = [sys.executable, "-m", "trispike", "array", *arguments, "--on", on, "--json"]
    return json.loads(subprocess.check_output(command))


# Look before writing: the self-test and the scan give no pulse to any cell.
print("Passed:", ", ".join(array("self-test")["passed"]))
array("scan", "-o", "trispike-example/scan.csv")

trispike.train(trispike.load_design("array-6x6"), "excerpt", network, classes=["0", "1", "4", "7"])
# This programs the cells, with some 240 pulses each, and sums their currents.
score = array("infer", network, "--data", "excerpt", "--limit", "20")
print(
    f"Through the array {score['accuracy']:.0%}; with ideal devices {score['ideal_accuracy']:.0%}"
)
