//! Accepts connections and speaks HTTP/1.1 on them. axum's own loop has no deadline for headers.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::policy::Limits;

/// Bounds a request's headers, and what one connection buffers.
const BUFFER_BYTES: usize = 64 << 10;

/// How long to keep reading from a peer that was answered before it had finished sending.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    header: Duration,
    write: Duration,
}

impl Timeouts {
    pub fn of(limits: &Limits) -> Self {
        Self { header: limits.header_timeout.duration(), write: limits.write_timeout.duration() }
    }
}

/// Returns after `closing`, once the open connections have finished their requests.
pub(super) async fn serve(listener: TcpListener, routes: Router, timeouts: Timeouts, closing: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                drop(connections.spawn(converse(stream, routes.clone(), timeouts, closing.child_token())))
            }
            Err(error) => {
                // Most likely out of descriptors, which only time mends.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// Whatever goes wrong with one connection is the peer's affair, so errors end it quietly.
async fn converse(mut stream: TcpStream, routes: Router, timeouts: Timeouts, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(timeouts.header).max_buf_size(BUFFER_BYTES);
        let mut timed = TimeoutWriter::new(&mut stream);
        timed.set_timeout(Some(timeouts.write));
        let timed = pin!(timed);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(timed), TowerToHyperService::new(routes)));
        match closing.run_until_cancelled(connection.as_mut()).await {
            Some(Ok(())) => {}
            Some(Err(_)) => return,
            None => {
                connection.as_mut().graceful_shutdown();
                return drop(connection.await);
            }
        }
    }
    // Closing with unread bytes would reset the connection, and the peer would never see why it was refused.
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
