"""Running an executable: arguments, host threads, faults and the disk cache."""
