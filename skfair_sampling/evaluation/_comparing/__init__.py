"""Cross-validate several estimators on the same folds, and choose among a search's candidates."""
