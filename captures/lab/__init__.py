"""The traffic lab: real servers, clients and attacks in isolated network namespaces, recorded with labels."""
