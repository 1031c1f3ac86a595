"""The controller: follows attempts, watches nodes, and writes what it learns."""
