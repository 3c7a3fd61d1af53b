"""My measurements to an accuracy:  python examples/measurements_to_accuracy.py [PULSES] [FOLDER]"""

import sys
from pathlib import Path

import trispike

pulses = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "measurements/pulses.csv"
device = Path(sys.argv[2] if len(sys.argv) > 2 else "trispike-example", "device.toml")

# Writes the device file, and beside it a plot of the fit to look at.
print(trispike.fit("pulses", pulses, device))

for name, keys in (("An ideal synapse", {}), ("Your device", {"device.name": str(device)})):
    network = trispike.train(trispike.load_design("tiny", keys), "excerpt").network
    print(f"{name}: {trispike.evaluate(network, 'excerpt').accuracy:.1%} of held-out digits")
