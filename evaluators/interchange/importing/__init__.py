"""Readers for other tools' rubrics.

Every part of a source is consumed, reported in `RubricDraft.notes`, or a reason to refuse.
"""
