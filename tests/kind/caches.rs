//! No object that the API server accepts, and no gap in a watch, stops the server.
