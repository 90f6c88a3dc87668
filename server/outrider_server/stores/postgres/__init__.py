"""The store that sidecars share. PostgreSQL's row locks decide who owns a space; there is no consensus of ours."""
