"""OAuth for hosted chat connectors, which cannot send a header of their user's choosing."""
