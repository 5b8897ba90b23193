"""What a study shows: its tables, figures and page."""
