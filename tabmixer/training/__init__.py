"""The one training loop. Search, confirmation and the estimator all run it; a single model is a pack of one."""
