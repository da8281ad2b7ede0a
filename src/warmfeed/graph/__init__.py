"""Links between items: Swing, co-occurrence and shared terms."""
