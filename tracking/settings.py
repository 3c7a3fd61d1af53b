"""What a detector is trained with."""

from typing import Literal, get_args

from pydantic import Field

from trispike.support.schema import Section

Rule = Literal["none", "pair", "triplet"]
RULES: tuple[Rule, ...] = get_args(Rule)


class Settings(Section):
    rule: Rule = "triplet"
    """With "none", the first layer keeps its initial kernels."""
    device: str = "li-inse"
    """A device preset or a fitted file."""
    size: int = Field(default=480, ge=64, le=2048)
    """Pixels along a frame's longer side, as the network sees it."""
    classes: int = Field(default=1, ge=1, le=1000)
    """One merges all labelled classes."""
    steps: int = Field(default=36_000, ge=1, le=10_000_000)
    """Steps of stochastic gradient descent."""
    batch: int = Field(default=8, ge=2, le=1024)
    """Crops a step."""
    seed: int = Field(default=1, ge=0, lt=1 << 32)
