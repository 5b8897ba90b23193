"""Writing a matcher in the formats of other tools."""
