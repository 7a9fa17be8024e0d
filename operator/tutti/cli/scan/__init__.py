"""`tutti scan`: `listing` reads as much as the user may, and `command` shows what an observer finds in it."""
