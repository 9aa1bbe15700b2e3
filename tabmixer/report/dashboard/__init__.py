"""optuna-dashboard, served for one run."""
