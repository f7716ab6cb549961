//! Pure rules about Kubernetes objects, which every feature shares.

pub mod alert;
pub mod cause;
pub mod certificate;
pub mod condition;
pub mod drain;
pub mod earlier;
pub mod gitops;
pub mod health;
pub mod image;
pub mod kinds;
pub mod labels;
pub mod namespaces;
pub mod nodes;
pub mod references;
pub mod scaler;
pub mod schema;
pub mod selector;
pub mod snapshot;
pub mod strategic_patch;
pub mod undo;
pub mod window;
