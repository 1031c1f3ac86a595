"""Makes, writes and reads the files that the simulator takes."""
