"""A desktop notification tells the user that a review is waiting, as the model may never mention a blocked tool."""
