"""A user's labelled scans: finding them, checking them, splitting them by patient and cutting patches from them."""
