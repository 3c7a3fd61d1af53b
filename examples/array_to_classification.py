"""My array to a classification:  python examples/array_to_classification.py [PORT]

Without a board's serial port the array is virtual. With one, it OVERWRITES your cells.
"""

import sys

import trispike

on = sys.argv[1] if len(sys.argv) > 1 else "model"

# Look before writing: the self-test and the scan give no pulse to any cell.
with trispike.open_array(on=on) as array:
    array.self_test()
    conductance_s = array.scan("trispike-example/scan.csv")
print(f"The cells conduct {conductance_s.min():.3g} to {conductance_s.max():.3g} S")

design = trispike.load_design("array-6x6")
digits = ["0", "1", "4", "7"]
network = trispike.train(design, "excerpt", "trispike-example/array.npz", classes=digits).network
# This programs the cells, with some 240 pulses each, and sums their currents.
score = trispike.classify_on_array(network, "excerpt", limit=20, on=on)
print(f"Through the array {score.accuracy:.0%}; with ideal devices {score.ideal_accuracy:.0%}")
