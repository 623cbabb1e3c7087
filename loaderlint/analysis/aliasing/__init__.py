"""May these share memory, and who may write to it?"""
