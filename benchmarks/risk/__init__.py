"""Whether a High risk at admission foretells a real slowdown."""
