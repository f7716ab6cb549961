//! The requests and replies of a live namespace's routes.
