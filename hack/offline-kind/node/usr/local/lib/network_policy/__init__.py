"""Enforces NetworkPolicies on a node with nftables, as kindnet does on the upstream image."""
