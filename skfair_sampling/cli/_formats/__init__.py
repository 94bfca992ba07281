"""One module for each file format, which reads it into `Rows` and writes it from them."""
