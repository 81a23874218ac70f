"""Runs trials on a Dask cluster.

The caller's `fleet` sends a `parcel` of files and the jobs. On each of Dask's workers, an `outpost` runs them in
the same pool of killable processes as a local run does.
"""
