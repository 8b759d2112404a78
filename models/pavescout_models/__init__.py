"""The shipped model weights, and the code that trains and evaluates them."""
