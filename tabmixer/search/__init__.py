"""The hyperparameter search. `driver.run_search` tells the whole story; start reading there."""
