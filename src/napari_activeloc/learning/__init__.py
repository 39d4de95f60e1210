"""What to learn from and when, what corrections cost, and which frame to ask about."""
