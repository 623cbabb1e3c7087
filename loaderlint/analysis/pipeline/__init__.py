"""Which classes are datasets, and how is each loader configured?"""
