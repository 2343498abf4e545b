"""Metrics for recalls, and the evaluation and ranking of trained models."""
