"""Detection, alignment, landmarks and the facial-hair model."""
