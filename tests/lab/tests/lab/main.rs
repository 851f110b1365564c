//! The lab's own tests: that its faults are what they claim to be, and that it cleans up.

mod cleanup;
mod gateways;
mod kubelet_port;
mod real_nodes;
mod simulated_nodes;
mod spares;
