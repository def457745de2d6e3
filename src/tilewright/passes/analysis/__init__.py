"""What passes know about a kernel without changing its meaning."""
