"""Amaranth components, up to `System`. Nothing here knows a board."""

import warnings

# A refusal leaves components unused, and must stay one message.
warnings.filterwarnings("ignore", r"<trispike\..* created but never used")
