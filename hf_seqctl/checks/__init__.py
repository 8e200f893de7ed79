"""What a finished text is tested for. Checks choose among candidates, and give the reasons for review."""
