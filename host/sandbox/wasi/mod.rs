//! WASI 0.2, linked one interface at a time. It is a view and no second authority: a request or a file in a mount is an
//! action of `http`, `fs-read` or `fs-write`, and goes through the broker. Sockets are shut, and there are no arguments.

mod clocks;
mod files;
mod http;
mod poll;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use rand::rngs::ChaCha12Rng;
use rand::{RngExt, SeedableRng};
use wasmtime::component::{HasData, HasSelf, Linker, ResourceTable};
use wasmtime_wasi::cli::{WasiCli, WasiCliView};
use wasmtime_wasi::clocks::{WasiClocks, WasiClocksView};
use wasmtime_wasi::p2::bindings::{cli, clocks as wasi_clocks, filesystem, io, random, sockets};
use wasmtime_wasi::random::{WasiRandom, WasiRandomView};
use wasmtime_wasi::sockets::{WasiSockets, WasiSocketsView};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::clocks::WallClock;
pub(super) use self::http::link as link_http;
use super::call::Guest;
use super::{Broker, Budget, Fault, Log, Prepared, ReplayLog};
use crate::artifact::Manifest;

/// Each entry may own a buffer or a timer.
const MAX_RESOURCES: usize = 1_024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub(super) struct Wasi {
    /// Before the table, so that it is dropped first.
    http: http::Requests,
    files: files::Tree,
    budget: Budget,
    replay: Option<Arc<ReplayLog>>,
    /// In a turn that keeps a log: when each pollable that is a timer wakes.
    timers: HashMap<u32, u64>,
    context: WasiCtx,
    table: ResourceTable,
}

impl Guest {
    /// Made on first use, because most calls never touch WASI.
    fn wasi(&mut self) -> &mut Wasi {
        self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.log, &self.broker, &self.skill)))
    }

    /// For the calls by which a guest could tell how much of a request's body has been taken.
    fn wasi_with_uploads_taken(&mut self) -> &mut Wasi {
        let wasi = self.wasi();
        wasi.http.take_uploads();
        wasi
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let Wasi { context, table, .. } = self.wasi();
        WasiCtxView { ctx: context, table }
    }
}

impl Wasi {
    fn new(log: &Log, broker: &Arc<Broker>, skill: &Arc<Prepared>) -> Self {
        let replay = broker.replay.clone();
        let mut context = WasiCtx::builder();
        if let Some(log) = &replay {
            // Unlike the default generator, this one gives the same numbers in every version of its library.
            let mut random = ChaCha12Rng::from_seed(log.seed());
            context.insecure_random_seed(random.random()).insecure_random(ChaCha12Rng::from_seed(random.random()));
            context.secure_random(random).wall_clock(WallClock(replay.clone()));
        }
        let context = context
            .envs(&settings::variables(&broker.permit.skill.settings))
            .stdout(log.clone())
            .stderr(log.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .allow_blocking_current_thread(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        let budget = broker.sandbox.budget.clone();
        let files = files::Tree::new(broker, skill);
        Self { http: http::Requests::new(broker), files, budget, replay, timers: HashMap::new(), context, table }
    }

    /// Once the guest has returned: puts what it wrote to mounts on disk.
    pub async fn finish(self: Box<Self>) -> Result<(), Fault> {
        let Self { http, files, table, .. } = *self;
        drop((http, table));
        files.finish().await
    }
}

struct Io;

impl HasData for Io {
    type Data<'a> = &'a mut ResourceTable;
}

pub(super) fn link(interface: &str, manifest: &Manifest, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    macro_rules! add {
        ($($module:ident)::+, $data:ty, $view:expr) => {
            $($module)::+::add_to_linker::<Guest, $data>(linker, $view)
        };
    }
    match interface {
        // Plain types need no definition.
        "writ:skill/types" => Ok(()),
        "wasi:cli/environment" => add!(cli::environment, WasiCli, Guest::cli),
        "wasi:cli/exit" => add!(cli::exit, WasiCli, Guest::cli),
        "wasi:cli/stderr" => add!(cli::stderr, WasiCli, Guest::cli),
        "wasi:cli/stdin" => add!(cli::stdin, WasiCli, Guest::cli),
        "wasi:cli/stdout" => add!(cli::stdout, WasiCli, Guest::cli),
        "wasi:cli/terminal-input" => add!(cli::terminal_input, WasiCli, Guest::cli),
        "wasi:cli/terminal-output" => add!(cli::terminal_output, WasiCli, Guest::cli),
        "wasi:cli/terminal-stderr" => add!(cli::terminal_stderr, WasiCli, Guest::cli),
        "wasi:cli/terminal-stdin" => add!(cli::terminal_stdin, WasiCli, Guest::cli),
        "wasi:cli/terminal-stdout" => add!(cli::terminal_stdout, WasiCli, Guest::cli),
        "wasi:clocks/monotonic-clock" => add!(wasi_clocks::monotonic_clock, HasSelf<Wasi>, Guest::wasi),
        "wasi:clocks/wall-clock" => add!(wasi_clocks::wall_clock, WasiClocks, Guest::clocks),
        "wasi:config/store" => settings::link(manifest, linker),
        "wasi:filesystem/preopens" => add!(filesystem::preopens, HasSelf<Wasi>, Guest::wasi),
        "wasi:filesystem/types" => add!(filesystem::types, HasSelf<Wasi>, Guest::wasi),
        "wasi:http/types" => http::link_types(linker),
        "wasi:io/error" => add!(io::error, Io, |guest| guest.ctx().table),
        "wasi:io/poll" => add!(io::poll, HasSelf<Wasi>, Guest::wasi_with_uploads_taken),
        "wasi:io/streams" => add!(io::streams, Io, |guest| &mut guest.wasi_with_uploads_taken().table),
        "wasi:random/insecure" => add!(random::insecure, WasiRandom, Guest::random),
        "wasi:random/insecure-seed" => add!(random::insecure_seed, WasiRandom, Guest::random),
        "wasi:random/random" => add!(random::random, WasiRandom, Guest::random),
        "wasi:sockets/instance-network" => add!(sockets::instance_network, WasiSockets, Guest::sockets),
        "wasi:sockets/ip-name-lookup" => add!(sockets::ip_name_lookup, WasiSockets, Guest::sockets),
        "wasi:sockets/network" => {
            sockets::network::add_to_linker::<Guest, WasiSockets>(linker, &Default::default(), Guest::sockets)
        }
        "wasi:sockets/tcp" => add!(sockets::tcp, WasiSockets, Guest::sockets),
        "wasi:sockets/tcp-create-socket" => add!(sockets::tcp_create_socket, WasiSockets, Guest::sockets),
        "wasi:sockets/udp" => add!(sockets::udp, WasiSockets, Guest::sockets),
        "wasi:sockets/udp-create-socket" => add!(sockets::udp_create_socket, WasiSockets, Guest::sockets),
        other => wasmtime::bail!("{other} is not part of the baseline"),
    }
}
