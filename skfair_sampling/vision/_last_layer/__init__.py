"""The last layer: what it computes, and its fit in closed form to fixed features."""
