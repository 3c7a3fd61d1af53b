"""C99 headers for firmware: the registers and tokens, and a network's numbers."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from enum import Enum

from trispike.flow.handover.register_map import RegisterMap
from trispike.hdl.lib.verilog import BANNER
from trispike.hdl.link.axi.addresses import Control, Interrupt, Status, address_bits
from trispike.hdl.target import Target
from trispike.model.network.samples import Learn
from trispike.model.network.scale import LARGEST_READING, Scale, SignalScale
from trispike.model.network.state import State, loaded_items
from trispike.model.plan import protocol
from trispike.model.plan.memory_map import identity
from trispike.model.plan.protocol import Fault, Token
from trispike.model.plan.registers import Plan
from trispike.model.plan.structure import PIXEL_BITS, READING_BITS

HELPERS = f"""
/* The register at a byte offset, given the aperture as a `volatile uint32_t *`. */
#define TRISPIKE_AT(base, offset) ((base)[(offset) / 4u])

#define TRISPIKE_TOKEN(kind, value) ((uint32_t)(kind) << {protocol.VALUE_BITS} | (uint32_t)(value))
#define TRISPIKE_KIND_OF(token) ((uint32_t)(token) >> {protocol.VALUE_BITS})
#define TRISPIKE_VALUE_OF(token) ((uint32_t)(token) & {(1 << protocol.VALUE_BITS) - 1:#x}u)
#define TRISPIKE_BEGIN(label, flags) \\
  TRISPIKE_TOKEN(TRISPIKE_KIND_BEGIN, (uint32_t)(label) << {protocol.LABEL_SHIFT} | (flags))
/* Among the flags of BEGIN: only this hidden layer, counted from 0, may learn. */
#define TRISPIKE_FLAG_LAYER(layer) (((uint32_t)(layer) + 1u) << {protocol.LAYER_SHIFT})
#define TRISPIKE_PIXEL(index, level) \\
  TRISPIKE_TOKEN(TRISPIKE_KIND_PIXEL, (uint32_t)(index) << {PIXEL_BITS} | (level))
/* For a network that takes readings: within a step, every channel's in turn. */
#define TRISPIKE_READING(channel, reading) \\
  TRISPIKE_TOKEN(TRISPIKE_KIND_PIXEL, (uint32_t)(channel) << {READING_BITS} | (uint16_t)(reading))
/* Among the flags of BEGIN, for a network that learns by errors: halve its rates so often. */
#define TRISPIKE_FLAG_SLOWING(halvings) ((uint32_t)(halvings) << {protocol.SLOWING_SHIFT})
/* A sample that gives no evidence has TRISPIKE_NO_CLASS, which is above every class. */
#define TRISPIKE_NO_CLASS {protocol.NO_CLASS:#x}u
#define TRISPIKE_CLASS_OF(token) ((uint32_t)(token) & TRISPIKE_NO_CLASS)
#define TRISPIKE_FAULTS_OF(token) \\
  ((TRISPIKE_VALUE_OF(token) & ~TRISPIKE_NO_CLASS) >> {protocol.FAULT_SHIFT})"""

LEVEL_FUNCTION = """static inline uint32_t trispike_level(double value) {
  double share = (value - TRISPIKE_SCALE_BLACK) / (TRISPIKE_SCALE_WHITE - TRISPIKE_SCALE_BLACK);
  return share >= 1 ? 255u : share > 0 ? (uint32_t)(share * 255 + 0.5) : 0u;
}
"""
READING_FUNCTION = f"""static inline int16_t trispike_reading(uint32_t channel, double value) {{
  double counts = (value - trispike_scale_zero[channel]) / trispike_scale_unit[channel];
  if (counts >= {LARGEST_READING}) return {LARGEST_READING};
  if (counts <= -{LARGEST_READING}) return -{LARGEST_READING};
  return (int16_t)(counts < 0 ? counts - 0.5 : counts + 0.5);
}}
"""


def registers_header(target: Target, tables: RegisterMap) -> str:
    lines = ["/* Addresses are byte offsets in the AXI4-Lite aperture. Use 32-bit accesses. */"]
    lines += [_define("APERTURE_BYTES", 1 << address_bits(target)), ""]
    prefixes = {"identity": "id_", "counters": "count_"}
    for title, rows in tables.items():
        for row in rows:
            name = prefixes.get(title, "") + row["name"]
            lines.append(_define(name, row["address"], row.get("meaning", "")))
            facts = ["value"] if title == "identity" else ["bits", "rows", "columns", "row_stride"]
            lines += [_define(f"{name}_{fact}", row[fact]) for fact in facts if fact in row]
        lines.append("")
    kinds: dict[str, Iterable[Enum]] = {
        "status": Status,
        "control": Control,
        "interrupt": Interrupt,
        "kind": Token,
        "fault": Fault,
    }
    for prefix, members in kinds.items():
        lines += _members(prefix, members)
    lines += _members("flag", (Learn.STDP, Learn.READOUT))
    lines += [
        _define("flag_image", protocol.IMAGE_FLAG),
        _define("flag_quiet", protocol.QUIET_FLAG),
        _define("flag_scores", protocol.SCORES_FLAG),
        _define("flag_continue", protocol.CONTINUE_FLAG),
        _define("flag_labelled", protocol.LABELLED_FLAG),
    ]
    return _header("TRISPIKE_H", "<stdint.h>", [*lines, HELPERS])


def network_header(
    target: Target, plan: Plan, state: State, scale: Scale | SignalScale | None
) -> str:
    arrays, loads = [], []
    for name, items in loaded_items(plan, state).items():
        memory = target.memories[name]
        rows, columns = items.shape
        bits = next(size for size in (8, 16, 32) if size >= memory.block.bits)
        numbers = textwrap.fill(", ".join(f"{item}u" for item in items.ravel().tolist()), 96)
        arrays += [
            f"static const uint{bits}_t trispike_{name}[{items.size}] = {{",
            textwrap.indent(numbers, "  "),
            "};",
        ]
        first = _macro(memory.registers[0].name if memory.registers else name)
        stride = f" + i / {columns}u * {first}_ROW_STRIDE" if rows > 1 else ""
        loads += [
            f"  for (uint32_t i = 0; i < {items.size}u; i++)",
            f"    TRISPIKE_AT(base, {first}{stride} + i % {columns}u * 4u) = trispike_{name}[i];",
        ]
    checks = [
        f"  if (TRISPIKE_AT(base, {macro}) != {macro}_VALUE) return -1;"
        for macro in (_macro(f"id_{name}") for name in identity(plan.structure))
    ]
    function = [
        "",
        "/* Call it between samples. Returns 0, or -1 for a core of another structure. */",
        "static inline int trispike_load(volatile uint32_t *base) {",
        *checks,
        *loads,
        "  return 0;",
        "}",
    ]
    return _header("TRISPIKE_NETWORK_H", '"trispike.h"', _scale_lines(scale) + arrays + function)


def _scale_lines(scale: Scale | SignalScale | None) -> list[str]:
    if scale is None:
        return []
    if isinstance(scale, SignalScale):
        tables = [
            f"static const double trispike_scale_{name}[] = {{{', '.join(map(repr, values))}}};"
            for name, values in (("zero", scale.zero), ("unit", scale.unit))
        ]
        comment = "/* The network's scale, from a value in the data's units to a reading. */"
        return [comment, *tables, READING_FUNCTION]
    return [
        "/* The network's scale. TRISPIKE_PIXEL takes the level of a value in the data's units. */",
        f"#define TRISPIKE_SCALE_BLACK ({float(scale.black)!r})",
        f"#define TRISPIKE_SCALE_WHITE ({float(scale.white)!r})",
        LEVEL_FUNCTION,
    ]


def _macro(name: str) -> str:
    plain = name.replace("> 0", "used")  # an identity may be named as a condition on a key
    return "TRISPIKE_" + re.sub(r"\W+", "_", plain).upper()


def _define(name: str, value: int, meaning: str = "") -> str:
    comment = f" /* {meaning} */" if meaning else ""
    return f"#define {_macro(name)} {value:#x}u{comment}"


def _members(prefix: str, members: Iterable[Enum]) -> Iterator[str]:
    return (_define(f"{prefix}_{member.name}", member.value) for member in members)


def _header(guard: str, included: str, lines: list[str]) -> str:
    opening = [f"#ifndef {guard}", f"#define {guard}", "", f"#include {included}", ""]
    return BANNER + "\n".join([*opening, *lines, "", "#endif", ""])
