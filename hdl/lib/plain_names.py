"""Renames the modules and ports of an RTLIL netlist, so that Verilog need not escape them.

In RTLIL a name begins with a backslash. Amaranth calls a module `top.core.layer`, tells equal names
apart as `valid$12`, and calls a port that carries only part of a wire `port$34$0`.
"""

import re

NUMBERED = r"\$\d+"  # how Amaranth tells equal names apart
KEYWORDS = {"begin", "release", "new"}  # of Verilog or SystemVerilog, that our ports are called
MODULE_INDENT = 2  # of a module's own lines; those of a cell within it go deeper

Renames = dict[str, str]


def with_plain_names(netlist: str) -> str:
    preamble, *modules = re.split(r"^(?=module \\)", netlist, flags=re.M)
    readers = _readers_of_nameless_ports(netlist)
    port_renames = {_name_of(module): _port_renames(module, readers) for module in modules}
    return preamble + "".join(_renamed(module, port_renames) for module in modules)


def _name_of(module: str) -> str:
    return module.split(maxsplit=2)[1]


def _readers_of_nameless_ports(netlist: str) -> dict[str, list[str]]:
    """For each nameless port, the named wires that take their value from it."""
    readers: dict[str, list[str]] = {}
    for reader, sources in re.findall(r"^connect \\(\w+)\S* (.*port\$.*)", netlist, re.M):
        for port in re.findall(r"\\(port\$\S+)", sources):
            if reader not in readers.setdefault(port, []):
                readers[port].append(reader)
    return readers


def _wire_with_same_source(module: str, output: str) -> str:
    """A named wire of the module that holds what this nameless output gives, or an empty text."""
    source = re.search(rf"^connect \\{re.escape(output)} (\$\d+ )", module, re.M)
    if not source:
        return ""
    wire = re.search(rf"^connect \\(\w+) .*{re.escape(source[1])}", module, re.M)
    return wire[1] if wire else ""


def _port_renames(module: str, readers: dict[str, list[str]]) -> Renames:
    """A new name for each of the module's ports that is numbered, nameless or a keyword."""
    used_names = set(re.findall(r"\\(\S+)", module)) | KEYWORDS
    renames = {}
    for port in re.findall(r"^  wire .*\b(?:input|output) \d+ .*\\(\S+)$", module, re.M):
        if "$" not in port and port not in KEYWORDS:
            continue
        if port in readers:
            name = "_and_".join(readers[port][:2])
        else:
            name = _wire_with_same_source(module, port) or re.sub(NUMBERED, "", port)
        while name in used_names:
            name += "_"
        used_names.add(name)
        renames[f"\\{port}"] = f"\\{name}"
    return renames


def _renamed(module: str, port_renames: dict[str, Renames]) -> str:
    """The module's text, with new names for itself, its instances, and the ports of both."""
    own_ports = port_renames[_name_of(module)]
    cell_ports = own_ports
    lines = []
    for line in module.split("\n"):
        indent = len(line) - len(line.lstrip(" "))
        keyword, *words = line[indent:].split(" ")
        new_words = [own_ports.get(word, word) for word in words]
        if keyword in ("module", "cell") and words[0] in port_renames:
            new_words[0] = re.sub(NUMBERED, "", words[0]).replace(".", "_")
        if keyword == "cell":
            cell_ports = port_renames.get(words[0], {})
        elif keyword == "connect" and indent > MODULE_INDENT:  # it names a port of the cell
            new_words[0] = cell_ports.get(words[0], words[0])
        lines.append(" " * indent + " ".join([keyword, *new_words]))
    return "\n".join(lines)
