"""From a file or a data frame to tables of cells."""
