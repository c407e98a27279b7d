"""A real person's typing: recording it, enrolling it and verifying it."""
