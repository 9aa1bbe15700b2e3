"""The processes beside a private Ray: one that forks its workers, and one that cleans up after it."""
