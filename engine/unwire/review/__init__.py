"""The review movie of a shot, for dailies. See docs/review.md."""
