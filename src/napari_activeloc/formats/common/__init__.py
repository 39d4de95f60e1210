"""What the formats share: text and tables, matching names to frames, and writing whole or not at all."""
