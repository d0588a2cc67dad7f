"""Runs code in Jupyter kernels. Imported only by a sandbox that does so."""
