"""Who runs this, and who catches what it raises?"""
