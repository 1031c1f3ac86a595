"""Build tools for the manual. They are not part of the product."""
