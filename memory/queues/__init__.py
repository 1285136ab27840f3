"""What waits to be handled or delivered. Bodies are JSON, whose shape is the gateway's."""
