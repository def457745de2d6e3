"""The compiler's passes, one a file. `pipeline` lists them in order."""
