//! Drives the real `writ` binary, with real components, over real sockets.
//! A test whose name starts with `promise_N` holds that promise of `docs/security.md`.

mod admission;
mod audit;
mod commands;
mod declaration;
mod durability;
mod examples;
mod kv;
mod load_limits;
mod peers;
mod protocol;
mod sandbox;
mod serving;
mod settings;
mod support;
mod upgrades;
