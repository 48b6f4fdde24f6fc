"""Dagster assets. Each loads its inputs, calls a method, stores the result and describes it."""
