"""Many captures as independent jobs with an output each: a map over files, on Dask."""
