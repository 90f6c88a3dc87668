"""The one entry, which every front end calls: tokens, permits, flood control, placement and the table of errors.

It knows no transport. It may import `runtime` and what lies below that.
"""
