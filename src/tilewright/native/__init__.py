"""PTO to machine code.

A kernel is control flow and calls. Each call goes to a helper that does one instruction on one type for any shape.
"""
