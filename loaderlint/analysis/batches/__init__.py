"""How batches are put together, and what becomes of them."""
