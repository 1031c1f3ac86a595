"""Elbowroom as processes under the chart's service accounts, on a real control plane. Needs no root."""
