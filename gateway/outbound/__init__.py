"""A reply's way out. It passes through:

outbox.py      stores it, and wakes the delivery
delivery.py    sends each chat's replies in order, until the platform has them
splitting.py   cuts it into parts that the platform takes
pacing.py      holds each part to the platform's rate, before `Connector.send`
"""
