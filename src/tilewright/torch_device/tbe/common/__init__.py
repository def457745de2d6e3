"""Only `platform` is here."""
