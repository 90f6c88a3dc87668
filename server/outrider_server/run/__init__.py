"""`outrider run`: one command behind a proxy of its own, as a client of a sidecar that it finds or starts."""
