"""Reading recorded runs, for `outrider replay`. It may import the core, and nothing that serves."""
