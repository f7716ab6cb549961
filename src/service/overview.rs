//! What the dashboard shows.
