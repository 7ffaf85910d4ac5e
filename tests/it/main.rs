//! Drives the real `writ` binary, with real components, over real sockets.
//! A test whose name starts with `promise_N` holds that promise of `docs/security.md`.

mod admission;
mod anonymous;
mod audit;
mod cards;
mod commands;
mod declaration;
mod dialects;
mod durability;
mod examples;
mod kv;
mod listing;
mod load_limits;
mod peers;
mod protocol;
mod push;
mod rest;
mod retries;
mod sandbox;
mod schemas;
mod serving;
mod settings;
mod streams;
mod support;
mod tasks;
mod upgrades;
