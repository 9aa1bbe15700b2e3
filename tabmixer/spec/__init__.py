"""What the user asks for: space files, ranges, the general space and the portfolio."""
