"""PReMISE's audit of a rubric: structure, reliability, preference fit and robustness."""
