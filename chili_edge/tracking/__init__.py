"""Gives each fruit a lasting id, a steady position and a place in the picking order."""
