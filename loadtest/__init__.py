"""Benchmarks, quality assessments and load generators."""
