"""The one place that judges whether an answer kept its digits, and changes route if not."""
