//! The observation as compact text.
