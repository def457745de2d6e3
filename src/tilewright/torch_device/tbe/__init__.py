"""A stand-in for the corner of `tbe`, from CANN, that torch libraries ask for the sizes of the chip."""
