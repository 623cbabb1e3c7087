"""How often does this run: once, or per epoch, step, batch or sample?"""
