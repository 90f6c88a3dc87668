"""Keeps spaces running: loads them, moves their clocks, commits their events and puts idle ones to sleep.

It may import `stores` and the core. It knows nothing of tokens or transports.
"""
