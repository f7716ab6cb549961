//! What a lent token may read, and how clients are told apart.
