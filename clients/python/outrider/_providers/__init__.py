"""Providers' requests, replies and streams, read as plain data, so that each quirk is handled once.

It imports no SDK, no framework and nothing else of the client, and does no I/O.
"""
