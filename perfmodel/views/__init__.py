"""Terminal tables and plots. They only lay out what has been worked out elsewhere."""
