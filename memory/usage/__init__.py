"""What models were asked for, what it cost, and the day's changes to budgets."""
