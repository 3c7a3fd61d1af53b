"""A token's fields, within the 32-bit words that the link and AXI carry."""

from typing import Any

from amaranth.lib import data

from trispike.model.plan.protocol import VALUE_BITS
from trispike.model.plan.registers import WORD_BITS

TOKEN: Any = data.StructLayout({"value": VALUE_BITS, "kind": WORD_BITS - VALUE_BITS})
