"""`outrider demo`: `scenes` gives the cues, `stage` runs the processes, and `actor` is what each agent does."""
