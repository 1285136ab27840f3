"""Forgetting words, erasing people and expiring old turns, everywhere that they are held.

service.py     forgets words, by the plan of plan.py and files.py; queues.py does the queues
erasing.py     erases a person, or what came through a wrongly linked account
retention.py   deletes old turns
tables.py      gathers each store's `personal_data.py`, which drives the first two
wipe.py        ends all three
"""
