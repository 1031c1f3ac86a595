"""What differs between runs of a job."""
