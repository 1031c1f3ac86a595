"""How much lost time placement and moves win back, on the lab with real Spark."""
