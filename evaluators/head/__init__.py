"""The regression head: a linear function of an in-process judge's hidden states."""
