"""A message's way in: who may write, which lane it joins, and the inbox."""
