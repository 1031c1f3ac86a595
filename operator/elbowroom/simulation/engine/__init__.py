"""Plays one draw of one scenario. Every decision that is Elbowroom's to make is made by `elbowroom.place`."""
