//! The ways in for agents and people.
