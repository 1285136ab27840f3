"""Calendars, tasks and contacts. Each is off until it is configured."""
