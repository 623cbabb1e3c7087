"""What runs inside the user's process.

It is copied to a temporary folder under another name, so it imports only its own modules
(relatively), the standard library of Python 3.9, and the user's torch once they have loaded it.
"""
