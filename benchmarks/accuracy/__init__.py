"""A suite for each question of accuracy."""
