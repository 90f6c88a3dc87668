"""What a space knows, the events that change it, and how it is stored. Of the core, it imports only `native`."""
