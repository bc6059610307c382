"""The columns of each schema, as TOML files. Installed as `nidsmon.features`."""
