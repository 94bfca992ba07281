"""The steps of ``fit``: read its arguments, choose the rows, and train in either mode."""
