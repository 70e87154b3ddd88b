"""Other programs' configuration: finding their servers, putting etdi in front of each, and undoing it."""
