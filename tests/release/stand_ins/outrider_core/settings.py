"""All that the released client's tests import from the core."""

MIB = 1024 * 1024
