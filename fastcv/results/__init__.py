"""What users get back: results, their predictions, reports and plots."""
