"""Turns the Verilog that Yosys writes into one that a person and a linter can review."""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping

from trispike.hdl.lib.contents import CARRIED
from trispike.hdl.lib.ports import Unit

LINE_WIDTH = 100
UNKNOWN_MACRO = "TRISPIKE_POWER_UP_UNKNOWN"
# Verilator's classes of warning that the file turns off for itself, each with its reason.
WAIVED = {
    "DECLFILENAME": "One file holds all the modules, so that a project adds only one.",
    "WIDTH": "Operands have the fewest bits that hold them, and Verilog's rules extend them. The "
    "generator chose the width of each result, which has a wire of its own.",
    "UNUSED": "Each result has its full width, though only part may be read, and the fields of a "
    "record have named wires for waveforms. Synthesis drops the rest.",
    "CASEINCOMPLETE": "Every block gives its outputs a value before any case, so none is a latch.",
    "CASEOVERLAP": "The first arm that matches wins, and a last arm may match all that is left.",
    "CMPCONST": "A block serves every size, and at the smallest a comparison has only one outcome.",
    "UNSIGNED": "The same, for a comparison with zero.",
    "VARHIDDEN": "A wire may have the name of an instance around it. No name is used outside its "
    "own module.",
    "INITIALDLY": "at_start is set by a non-blocking assignment so that each always @* runs once "
    "at time zero, in every language mode. It drives nothing.",
}
NAME = r"\\\S+ |\b[A-Za-z_]\w*"  # escaped, or plain
NO_BITS = "[-1:0] "  # how Yosys declares a wire of width 0
MODULE = re.compile(r"^module (\S+?) ?\((.*?)\);\n(.*?)^endmodule\n", re.M | re.S)
STARTED_REGISTER = re.compile(
    rf"^(  \(\* {CARRIED} .*\n)?(  reg (?:signed )?(?:\[\S+\] )?({NAME})) = (.*);\n", re.M
)


def comment(*paragraphs: str) -> str:
    """The paragraphs as a Verilog comment. Each is wrapped, unless it has line breaks already."""
    texts = (each if "\n" in each else textwrap.fill(each, LINE_WIDTH - 3) for each in paragraphs)
    return "".join(f"// {line}".rstrip() + "\n" for line in "\n\n".join(texts).split("\n"))


def module_head(name: str, ports: Iterable[str]) -> str:
    head = f"module {name}({', '.join(ports)});"
    return textwrap.fill(head, LINE_WIDTH, subsequent_indent="    ", break_long_words=False)


def header_of(block: Unit) -> str:
    """A block's comment: its class's docstring, and those of the classes that it extends."""
    kinds = type(block).__mro__
    docstrings = (kind.__doc__ for kind in kinds[: kinds.index(Unit)])
    return comment(*(inspect.cleandoc(text) for text in docstrings if text))


def for_review(verilog: str, headers: Mapping[str, str]) -> str:
    """The Verilog's modules, tidied, each below the comment that `headers` has for its name."""
    # Only two attributes stay. The others describe the generator's own netlist, and `top` would
    # claim to be the top of the user's project.
    verilog = re.sub(rf"^ *\(\* (?!keep |{CARRIED} ).*\*\)\n", "", verilog, flags=re.M)
    modules = []
    for name, ports, body in MODULE.findall(verilog):
        head = module_head(name, ports.replace(",", " ").split())
        body = _with_optional_start(_without_spare_wires(body))
        modules.append(f"\n{headers.get(name, '')}{head}\n{body}endmodule\n")
    return "".join(modules)


def with_waivers(verilog: str) -> str:
    """Adds the linter's waivers. They end with the file, and hide nothing in the project around."""
    lines = [
        "\n",
        comment("For `verilator --lint-only -Wall`, these classes of warning are waived here."),
        "/* verilator lint_save */\n",
        *(f"{comment(why)}/* verilator lint_off {kind} */\n" for kind, why in WAIVED.items()),
    ]
    return "".join([*lines, verilog, "\n/* verilator lint_restore */\n"])


def _without_spare_wires(body: str) -> str:
    """Drops each wire that nothing reads, if it has no bits or no name of its own."""
    declaration = re.compile(rf"  wire (?:signed )?(\[\S+\] )?({NAME});")
    first_named = re.compile(rf"  (?:wire (?:signed )?(?:\[\S+\] )?|assign )({NAME})(?:;| = )")
    lines = body.split("\n")
    nameless = set()
    for found in filter(None, map(declaration.fullmatch, lines)):
        span, name = found.groups()
        if "$" in name or span == NO_BITS:
            nameless.add(name)
    # A line's owner is the wire that it declares or assigns.
    owners = [found[1] if found else "" for found in map(first_named.match, lines)]
    mentions = [re.findall(NAME, line) for line in lines]
    kept = set(range(len(lines)))
    # Dropping one wire can leave another without a reader.
    while True:
        readers = Counter(name for at in kept for name in mentions[at] if name != owners[at])
        spare = {at for at in kept if owners[at] in nameless and not readers[owners[at]]}
        if not spare:
            return "\n".join(lines[at] for at in sorted(kept))
        kept -= spare


def _with_optional_start(body: str) -> str:
    """Moves the registers' initial values to one block, which a macro leaves out.

    Those that carry a network keep their values in any case.
    """
    optional: list[str] = []
    carried: list[str] = []

    def declared(register: re.Match[str]) -> str:
        is_carried, declaration, name, value = register.groups()
        if is_carried:
            carried.append(f"  initial {name} = {value};\n")
        else:
            optional.append(f"    {name} = {value};\n")
        return f"{declaration};\n"

    body = re.sub(rf"^  \(\* {CARRIED} .*\n", "", STARTED_REGISTER.sub(declared, body), flags=re.M)
    if optional:
        body += f"`ifndef {UNKNOWN_MACRO}\n  initial begin\n{''.join(optional)}  end\n`endif\n"
    return body + "".join(carried)
