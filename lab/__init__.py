"""The throwaway real cluster behind the demo, the end-to-end tests and the benchmarks. Not part of the product."""
