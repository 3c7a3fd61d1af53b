"""Parts and tools that know no network."""
