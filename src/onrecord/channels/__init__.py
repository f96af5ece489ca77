"""Channels that the operator defines, and the notifications that are delivered to them."""
