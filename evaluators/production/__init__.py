"""A rubric in production: how it gets there, moves to another judge, and is watched."""
