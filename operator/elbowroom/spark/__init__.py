"""Decodes event logs and the driver's REST API into a `Run`, and redacts the text that they contain."""
