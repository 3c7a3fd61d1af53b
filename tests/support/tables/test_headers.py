import pytest

from trispike.support.tables.headers import read_heading


@pytest.mark.parametrize(
    ("text", "role", "symbol", "scale"),
    [
        ("G (uS)", "conductance", "S", 1e-6),
        ("G (US)", "conductance", "S", 1e-6),
        ("Conductance [\u00b5S]", "conductance", "S", 1e-6),
        ("conductance_ms", "conductance", "S", 1e-3),
        ("G (\u00d710\u207b\u2076 S)", "conductance", "S", 1e-6),
        ("Leitwert in nS", "conductance", "S", 1e-9),
        ("LTP (1e-3 uS)", "conductance", "S", 1e-9),
        ("t/ms", "time", "s", 1e-3),
        ("TIME (MS)", "time", "s", 1e-3),
        ("Time [min]", "time", "s", 60),
        ("\u0394t (\u03bcs)", "dt", "s", 1e-6),
        ("dt2_ms", "dt2", "s", 1e-3),
        ("\u0394W/W0 (%)", "dw", "%", 0.01),
        ("Photocurrent (n A)", "current", "A", 1e-9),
        ("R (M\u03a9)", "resistance", "ohm", 1e6),
        ("Vgs (mV)", "gate", "V", 1e-3),
        ("Igs (A)", "leak", "A", 1),
        ("gm (S)", "derived", "S", 1),
        ("G std (uS)", "spread", "S", 1e-6),
    ],
)
def test_a_heading_gives_its_role_and_unit(text, role, symbol, scale):
    heading = read_heading(text)
    assert (heading.role, heading.unit.symbol) == (role, symbol)
    assert heading.unit.scale == pytest.approx(scale, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "text",
    [
        "V_s",
        "G (a.u.)",
        "G (uS/um)",
        "time",
        "G min",
        "Pulse amp",
        "Pulse(s)",
        "Conductance (A)",
        "I/V",
        "GateV",
    ],
)
def test_no_unit_is_invented(text):
    assert read_heading(text).unit is None
