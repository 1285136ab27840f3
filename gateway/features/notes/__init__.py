"""/memory, /why and `keryx memory`."""
