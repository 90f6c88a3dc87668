"""Routing tables: their data, their condition language, and the choice of a rule."""
