"""Random programs, and the means to judge what the compiler makes of them."""
