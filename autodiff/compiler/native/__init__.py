"""Writing, loading and calling machine code. Nothing here knows about Programs."""
