"""Whether following a finding's advice helps, and how well its cost predicts the saving."""
