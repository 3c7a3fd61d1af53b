"""The name that a core's modules, files and C names begin with."""

import re

from trispike.hdl.lib.ram_modules import FOLDER_MACRO
from trispike.hdl.lib.review import UNKNOWN_MACRO
from trispike.hdl.system import TOP
from trispike.support.errors import InputError

MOST_CHARACTERS = 32  # Verilator shortens the names of modules from 128 on
# One setting of these serves every core in a project.
SHARED_MACROS = (FOLDER_MACRO, UNKNOWN_MACRO)
RESERVED_WORDS = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
begin bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class
clocking cmos config const constraint context continue cover covergroup coverpoint cross deassign
default defparam design disable dist do edge else end endcase endchecker endclass endclocking
endconfig endfunction endgenerate endgroup endinterface endmodule endpackage endprimitive endprogram
endproperty endsequence endspecify endtable endtask enum event eventually expect export extends
extern final first_match for force foreach forever fork forkjoin function generate genvar global
highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies import incdir include
initial inout input inside instance int integer interconnect interface intersect join join_any
join_none large let liblist library local localparam logic longint macromodule matches medium
modport module nand negedge nettype new nexttime nmos nor noshowcancelled not notif0 notif1 null or
output package packed parameter pmos posedge primitive priority program property protected pull0
pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase randsequence
rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct
super supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time
timeprecision timeunit tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union
unique unique0 unsigned until until_with untyped use uwire var vectored virtual void wait wait_order
wand weak weak0 weak1 while wildcard wire with within wor xnor xor
"""


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(
            f"the name {name!r} is no identifier in both Verilog and C; begin with a letter, and "
            "use only letters from a to z, digits and underscores"
        )
    if name in RESERVED_WORDS.split():
        raise InputError(f"the name {name} is a keyword of Verilog or SystemVerilog; take another")
    if len(name) > MOST_CHARACTERS:
        raise InputError(
            f"the name {name} has {len(name)} characters, and the limit is {MOST_CHARACTERS}"
        )


def renamed(text: str, name: str) -> str:
    """Replaces the default name in a generated text or file name, which has no user's words."""

    def prefixed(word: re.Match[str]) -> str:
        if word[0] in SHARED_MACROS:
            return word[0]
        return (name if word[1] == TOP else name.upper()) + word[2]

    # Before a colon it is FuseSoC's name for the vendor.
    return re.sub(rf"\b({TOP}|{TOP.upper()})(?!:)(\w*)", prefixed, text)


def with_default_top(verilog: str) -> str:
    """Gives the top module its default name back. In a generated file, it is the first module."""
    if re.search(rf"^\s*module\s+{TOP}\b", verilog, re.M):
        return verilog
    return re.sub(r"^module \w+", f"module {TOP}", verilog, count=1, flags=re.M)


def named_files(texts: dict[str, str], name: str) -> dict[str, str]:
    """Under any name but the default, the register map's files begin with it too."""
    if name == TOP:
        return texts
    return {
        renamed(file, name) if file.startswith(TOP) else f"{name}_{file}": renamed(text, name)
        for file, text in texts.items()
    }
