"""The `tt` and `pto` dialects on xDSL, and the means to build and walk them."""
