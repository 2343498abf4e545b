"""Scoring recalls, examining trained models and ranking them."""
