"""Reading, checking, splitting and scaling label distribution data."""
