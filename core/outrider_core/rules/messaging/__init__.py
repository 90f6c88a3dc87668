"""Sending, judging and delivering messages and tool reports. It may import `tasks` and the subjects below that."""
