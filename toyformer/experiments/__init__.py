"""Measurements. Each returns a table and named pictures, and neither draws nor logs."""
