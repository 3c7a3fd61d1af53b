"""A board that Trispike does not know, LambdaConcept's ECPIX-5:

trispike build tiny --board examples/boards/ecpix5.py:ECPIX5 -o out
"""

from amaranth_boards.ecpix5 import ECPIX545Platform


class ECPIX5(ECPIX545Platform):
    # amaranth-boards has the FPGA, the clock and the serial port. Only --program needs more.
    openfpgaloader = "-b ecpix5"
