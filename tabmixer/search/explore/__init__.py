"""The first phase of a search: choosing configurations and running them as trials."""
