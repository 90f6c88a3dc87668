"""Outrider beside the stores that people would use instead."""
