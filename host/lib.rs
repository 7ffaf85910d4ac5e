//! Writ, an A2A server that runs each skill in a fresh WebAssembly component, linked only to the tools
//! that it declared. The product is the `writ` command; [`cli::main`] is the whole of this library's API.

#[cfg(test)]
mod manual;

// A module may use only those that come before it here.
mod a2a;

mod trust;

mod artifact;

mod policy;

mod audit;

mod config;

mod store;

mod egress;

mod identity;

mod client;

mod sandbox;

mod tasks;

mod review;

mod author;

mod manage;

mod server;

pub mod cli;

#[doc(hidden)]
pub mod unstable;
