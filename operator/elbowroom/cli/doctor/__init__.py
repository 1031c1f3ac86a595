"""`elbowroom doctor`: inspects an installation and runs checks on what it finds."""
