"""A board's Gigabit Ethernet: its PHY, its pins and what LiteEth takes of the chip."""

from typing import Any

from amaranth import Module
from amaranth.build import Attrs, Clock, Resource, ResourceError, Subsignal
from amaranth.lib.wiring import In
from amaranth_boards.colorlight_5a75b_r7_0 import Colorlight_5A75B_R70Platform
from amaranth_boards.ecpix5 import _ECPIX5Platform

from trispike.boards.board import Board, Phy
from trispike.hdl.lib.ports import pin
from trispike.hdl.link.ethernet.system import RGMII, RGMII_CLOCK_HZ, SLOWEST_CLOCK_HZ, PhyDelays
from trispike.support.errors import InputError

RESOURCE = "eth_rgmii"
STACK_LUTS = 3900  # LiteEth's, from synthesis. It takes no block RAM.
# The delays and the resets are those of litex-boards.
PHYS = {
    # A KSZ9031. As its reset ends it takes its mode from the data pins, which must then be high.
    _ECPIX5Platform: Phy(PhyDelays(tx_s=2e-9, rx_s=0), is_reset=True, pulled_up=("rx_data",)),
    # A B50612D, whose reset pin is left alone.
    Colorlight_5A75B_R70Platform: Phy(PhyDelays(tx_s=0, rx_s=2e-9)),
}
LONGEST_DELAY_S = 3.175e-9  # 127 taps of an ECP5's delay cell


def phy_of(name: str, platform: Any) -> Phy | None:
    """The platform's transceiver. A user's platform declares one by `rgmii_delays_s = (tx, rx)`."""
    try:
        platform.lookup(RESOURCE, 0)
    except ResourceError:
        return None
    known = next((phy for kind, phy in PHYS.items() if isinstance(platform, kind)), None)
    match getattr(platform, "rgmii_delays_s", None):
        case None:
            return known
        case (int() | float() as tx_s, int() | float() as rx_s) if (
            0 <= tx_s <= LONGEST_DELAY_S and 0 <= rx_s <= LONGEST_DELAY_S
        ):
            delays = PhyDelays(tx_s, rx_s)
            return known._replace(delays=delays) if known else Phy(delays, is_reset=True)
    raise InputError(
        f"{name}.rgmii_delays_s must be two times from 0 to {LONGEST_DELAY_S:g}, as in (2e-9, 0)"
    )


def check_ethernet(board: Board, clock_hz: float) -> None:
    if not board.phy:
        raise InputError(
            f'hardware.link is "ethernet", but the {board.name} has none that Trispike knows; '
            'take the board ecpix5-85f or colorlight-5a-75b, or set hardware.link = "serial"'
        )
    if clock_hz < SLOWEST_CLOCK_HZ:
        raise InputError(
            f"hardware.clock_hz = {clock_hz / 1e6:g}e6 cannot keep up with Gigabit Ethernet; "
            f"it must be at least {SLOWEST_CLOCK_HZ / 1e6:g}e6"
        )


def connect_phy(m: Module, platform: Any, phy: Phy, rgmii: Any) -> None:
    """Joins the system's `rgmii` port to the transceiver's pins."""
    resource = platform.lookup(RESOURCE, 0)
    # amaranth-boards spells the control pins in two ways, and gives no clock.
    given = {each.name.replace("ctrl", "ctl"): each for each in resource.ios}
    if phy.is_reset and "rst" in given:
        given["rst_n"] = given["rst"]
    missing = RGMII.members.keys() - given.keys() - {"rst_n"}
    if missing:
        raise ResourceError(f"{RESOURCE} lacks {', '.join(sorted(missing))}")
    pins = [_subsignal(name, given[name], phy) for name in RGMII.members if name in given]
    platform.add_resources([Resource("rgmii", 0, *pins, resource.attrs)])
    ports = platform.request("rgmii", 0, dir={each.name: "-" for each in pins})
    for name in (each.name for each in pins):
        port, signal = getattr(ports, name), getattr(rgmii, name)
        if name == "rst_n":  # the resource's `rst` is high to reset
            m.d.comb += pin(m, "phy_reset", "o", port).eq(~signal)
        elif RGMII.members[name].flow == In:
            m.d.comb += signal.eq(pin(m, f"rgmii_{name}", "i", port))
        else:
            m.d.comb += pin(m, f"rgmii_{name}", "o", port).eq(signal)


def _subsignal(name: str, given: Subsignal, phy: Phy) -> Subsignal:
    """The board's own pins under our name, with any pull-up and clock constraint added."""
    more: list[Any] = [given.attrs]
    if name in phy.pulled_up:
        more.append(Attrs(PULLMODE="UP"))
    if name == "rx_clk":
        more.append(Clock(RGMII_CLOCK_HZ))
    return Subsignal(name, *given.ios, *more)
