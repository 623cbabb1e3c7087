"""What reaches this expression, and where does it go?"""
