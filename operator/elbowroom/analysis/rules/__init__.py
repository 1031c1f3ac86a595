"""Every finding about an ended run, ranked by the seconds that it cost."""
