"""The flags, with one module for each command. Nothing here imports a dependency."""
