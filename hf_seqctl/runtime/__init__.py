"""Running a backbone one step at a time, through its own `forward`."""
