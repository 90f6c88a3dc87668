"""A space as a whole: what in it needs a person, and deleting it. It may import every other subject."""
