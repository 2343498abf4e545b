"""The demos' measurements. Each returns a table and pictures, and neither draws nor logs."""
