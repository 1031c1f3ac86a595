"""Programs that run inside the lab while recording. They need only what its Spark image has."""
