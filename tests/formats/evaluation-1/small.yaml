{depth: 1, width: 4, epochs: 2}
