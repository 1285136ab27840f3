"""What people can do, a folder each. `contract.py` says how one joins the gateway."""
