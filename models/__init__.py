"""The bundled trained models. Installed as `nidsmon.models`."""
