"""Turn files and arrays into batches of pixels."""
