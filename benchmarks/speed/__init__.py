"""A suite for each question of speed."""
