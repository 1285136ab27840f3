"""/budget, `keryx usage` and the dashboard's page of usage."""
