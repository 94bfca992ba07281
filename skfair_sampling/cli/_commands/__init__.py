"""One module for each command. It reads, calls the library and writes."""
