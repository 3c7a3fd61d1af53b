"""The CRC-32 of a frame, as in zlib."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import pass_on
from trispike.model.plan.protocol import CRC_BYTES

FED, GIVEN = ("restart", "valid", "data"), ("crc", "match_detected")


def crc_port(data_bits: int) -> wiring.Signature:
    """As its user sees it. `restart` wins over `valid`; `match_detected` is of data and its CRC."""
    fed = {"restart": Out(1), "valid": Out(1), "data": Out(data_bits)}
    return wiring.Signature(fed | {"crc": In(8 * CRC_BYTES), "match_detected": In(1)})


def add_crc(m: Module, name: str, data_bits: int) -> Any:
    """The port of a new one."""
    port = crc_port(data_bits).create(path=(name,))
    processor = CRC32_ISO_HDLC(data_width=data_bits).create()
    # A reset is free, while the processor's own `start` puts a multiplexer before all its logic.
    m.submodules[name] = ResetInserter(port.restart)(processor)
    m.d.comb += [*pass_on(port, processor, "valid", "data"), *pass_on(processor, port, *GIVEN)]
    return port


def serve_crc(m: Module, crc: Any, user: Any, when: Any = 1) -> None:
    """A later user takes it from an earlier one `when` that holds."""
    m.d.comb += pass_on(crc, user, *GIVEN)
    with m.If(when):
        m.d.comb += pass_on(user, crc, *FED)
