"""The exact integer model, and the way to it from real-valued layers."""
