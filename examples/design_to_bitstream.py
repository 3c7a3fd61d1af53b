"""My design to a bitstream, for a board of my own:  python examples/design_to_bitstream.py"""

import sys
from pathlib import Path

import trispike

EXAMPLES = Path(__file__).parent
folder = Path("trispike-example")
design = trispike.load_design(EXAMPLES / "design.toml")

verilog = trispike.generate(design, folder).verilog
check = trispike.verify(design, verilog=verilog, folder=folder)
if check.mismatches:
    sys.exit(f"The Verilog differs from the model in {check.mismatches[0]}")
print(f"{verilog} equals the model on {check.samples} samples")

built = trispike.build(design, folder, board=f"{EXAMPLES}/boards/ecpix5.py:ECPIX5")
print(f"{built.bitstream} runs at {built.clock_mhz:g} MHz, and would at {built.fmax_mhz:g}")
