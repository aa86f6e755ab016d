"""The ways to get held-out errors, and the choice among them."""
