"""The stored form of checkpoints, which agents write and the master reads. docs/checkpoints.md defines it.

A shelf holds small files that never change. Packs on it hold objects, objects make up trees, and a record
names a tree. Everything here blocks, and trusts nothing that it reads.
"""
