"""The link over Gigabit Ethernet. Only `stack.py` needs LiteEth."""
