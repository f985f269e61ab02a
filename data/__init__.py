"""Small networks trained by twncc."""
