"""From the inbox to the outbox. A stored message passes through:

lanes.py       runs each lane that has work, one thing at a time
lane_work.py   takes the next message, and runs it as a command or as a turn
intake.py      makes its journal entry, for the agent's loop to answer
approvals.py   posts the loop's questions, and takes their answers
replies.py     posts the loop's answers; `outbound/` goes on from there
"""
