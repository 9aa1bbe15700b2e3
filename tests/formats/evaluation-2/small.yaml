{depth: 1, width: 4, channels: 4, epochs: 3}
