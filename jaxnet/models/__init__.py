"""From a user's table or series to a fitted model, and from a model to answers."""
