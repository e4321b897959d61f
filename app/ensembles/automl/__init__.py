"""The candidate search behind the `auto` learner."""
