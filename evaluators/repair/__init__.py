"""PReMISE's repairs: preference-rank selection and reliability-constrained refinement."""
