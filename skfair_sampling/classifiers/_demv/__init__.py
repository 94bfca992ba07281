"""DEMV with its strength chosen by cross-validation."""
