"""What may be written. A constraint is asked at every step, and what it demands is guaranteed."""
