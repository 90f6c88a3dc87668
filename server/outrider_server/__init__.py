"""The sidecar: everything around the core that waits, listens or stores."""
