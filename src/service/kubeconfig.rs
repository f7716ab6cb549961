//! An episode's kubeconfig.
