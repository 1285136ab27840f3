"""What commands on Keryx's own machine may reach, and what they were seen to do."""
