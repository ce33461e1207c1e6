"""Estimating grain and texture, and adding them to an inpainted region."""
