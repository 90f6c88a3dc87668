"""Routing tables: their data, their conditions, and the choice of a rule. Of the core, it imports only `units`."""
