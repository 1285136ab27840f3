"""/approve and /deny. The gateway always has them."""
