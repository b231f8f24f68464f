"""Networks with memory."""
