"""Amaranth components, up to `System`. Nothing here knows a board."""

import warnings

# Refusing a design leaves its components unused. Amaranth's warnings would bury the one message.
warnings.filterwarnings("ignore", r"<trispike\..* created but never used")
