"""Networks and margin heads: pure array code."""
