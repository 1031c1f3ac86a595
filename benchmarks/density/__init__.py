"""How many more jobs right-sizing finishes on fixed capacity, and how much it slows them."""
