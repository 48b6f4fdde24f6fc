"""The rule-augmented evaluator (section 3.2.2): what it is asked, and how it is measured."""
