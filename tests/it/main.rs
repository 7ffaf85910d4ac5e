//! Drives the real `writ` binary, with real components, over real sockets.
//! A test whose name starts with `promise_N` holds that promise of `docs/security.md`.

mod admission;
mod anonymous;
mod audit;
mod calling_out;
mod cards;
mod commands;
mod declaration;
mod dialects;
mod durability;
mod ethos;
mod examples;
mod foreign_peers;
mod handshake;
mod health;
mod kv;
mod listing;
mod load_limits;
mod peering;
mod peers;
mod protocol;
mod push;
mod rest;
mod retries;
mod sandbox;
mod schemas;
mod secrets;
mod serving;
mod settings;
mod strangers;
mod streams;
mod support;
mod tasks;
mod tls;
mod upgrades;
