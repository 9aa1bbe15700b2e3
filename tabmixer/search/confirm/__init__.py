"""The second phase of a search: training the best trials again."""
