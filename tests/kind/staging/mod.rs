//! Chaos and the live API, on workloads that know nothing of breakfix.
