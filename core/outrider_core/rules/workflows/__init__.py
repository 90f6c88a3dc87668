"""Runs of a routing table, and the steps that workers claim. It may import every subject but `escalation`."""
