"""Faults, tenants, the chart and both Spark operators, on a control plane that these tests may disturb."""
