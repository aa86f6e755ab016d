"""From held-out predictions to scores, and the objects that hold them."""
