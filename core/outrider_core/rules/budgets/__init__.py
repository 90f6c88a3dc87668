"""Holds, spending, prices, and the limits of tasks and spaces. Of the rules, it may import only `shared`."""
