//! `wasi:http` as a view of the tool `http`. One request is one call through the broker, which lasts until the last byte
//! of its response, so that revoking its rule stops a body in either direction.

mod whole;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::{CONTENT_LENGTH, HeaderValue};
use http::{Method, request, response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use wasmtime::component::Linker;
use wasmtime_wasi_http::p2::bindings::http::types;
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttp, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use super::Wasi;
use crate::a2a::Failure;
use crate::egress;
use crate::policy::Reservation;
use crate::policy::capabilities::http::{Http, Request};
use crate::sandbox::Broker;
use crate::sandbox::bindings::types::ToolError;
use crate::sandbox::broker::{Cause, Reply, Setback, Stop, ToolCall};
use crate::sandbox::call::Guest;
use crate::sandbox::tools::http::{Incoming, MAX_HEADER_BYTES, headers_as_text, start};
use crate::trust::{ChunkScrubber, Scrubber};

/// Each holds a connection. Further requests of the same guest wait.
const MAX_IN_FLIGHT: usize = 32;
/// How many chunks of a response may wait for the guest.
const QUEUED_CHUNKS: usize = 4;
const WRITE_BYTES: usize = 16 << 10;

type Rest = Box<dyn Future<Output = Result<(), Error>> + Send>;
/// A chunk of a body, or `None` at its end. A body whose channel closes before that was cut short.
type Piece = Result<Option<Bytes>, Error>;

/// One guest's requests.
pub(super) struct Requests {
    context: WasiHttpCtx,
    hooks: Hooks,
    _guest_exists: DropGuard,
}

struct Hooks {
    sender: Sender,
    /// In a turn that keeps a log: the requests whose bodies the guest has not finished.
    uploads: Vec<whole::Upload>,
}

#[derive(Clone)]
struct Sender {
    broker: Arc<Broker>,
    in_flight: Arc<Semaphore>,
    guest_is_gone: CancellationToken,
}

pub(in crate::sandbox) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

/// Without the one function that sends.
pub(super) fn link_types(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, WasiHttp>(linker, &Default::default(), Guest::http)
}

impl Requests {
    pub fn new(broker: &Arc<Broker>) -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEADER_BYTES);
        let guest_is_gone = CancellationToken::new();
        let in_flight = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
        let sender = Sender { broker: broker.clone(), in_flight, guest_is_gone: guest_is_gone.clone() };
        Self { context, hooks: Hooks { sender, uploads: Vec::new() }, _guest_exists: guest_is_gone.drop_guard() }
    }

    pub fn take_uploads(&mut self) {
        self.hooks.take_uploads();
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Wasi { http, table, .. } = self.wasi_with_uploads_taken();
        WasiHttpCtxView { hooks: &mut http.hooks, table, ctx: &mut http.context }
    }
}

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Rest,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Rest), Error>> + Send> {
        if self.sender.broker.replay.is_some() {
            return Box::new(self.send_whole(request, options.unwrap_or_default()));
        }
        let (head, head_received) = oneshot::channel();
        let (pieces, body) = channel_body(QUEUED_CHUNKS);
        let mut exchange = Box::pin(self.sender.clone().exchange(request, options.unwrap_or_default(), head, pieces));
        Box::new(async move {
            let mut head_received = head_received;
            let (head, rest): (_, Rest) = tokio::select! {
                biased;
                head = &mut head_received => (head.ok(), Box::new(exchange.map(Ok))),
                () = &mut exchange => (head_received.try_recv().ok(), Box::new(async { Ok(()) })),
            };
            let head = head.unwrap_or(Err(Error::ConnectionTerminated))?;
            Ok((http::Response::from_parts(head, body.boxed_unsync()), rest))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        WRITE_BYTES
    }
}

impl Sender {
    /// An error goes to `head` while the guest waits for that, and to the body afterwards.
    async fn exchange(
        self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
        head: oneshot::Sender<Result<response::Parts, Error>>,
        pieces: mpsc::Sender<Piece>,
    ) {
        let _permit = self.in_flight.acquire().await;
        let (parts, mut body) = request.into_parts();
        let action = action_of(&parts, (stated_length(&parts) == Some(0)).then(Bytes::new));
        let mut head = Some(head);
        let relay = |call| self.relay(call, parts, &mut body, options, &mut head, &pieces);
        // This turn keeps no log, so nothing reads the ticket's arguments.
        let ticket = self.broker.ticket::<Http>("send", |_| {});
        let ended = self.broker.begin(ticket, action, relay).await.map_err(|setback| self.error_of(setback));
        // JavaScript's engine crashes if a body stops taking its writes, so the rest is taken and thrown away.
        tokio::spawn(async move { while body.frame().await.is_some_and(|frame| frame.is_ok()) {} });
        match (ended, head) {
            (Err(error), Some(head)) => drop(head.send(Err(error))),
            (ended, _) => drop(pieces.send(ended.map(|_| None)).await),
        }
    }

    async fn relay(
        &self,
        call: ToolCall<'_, Http>,
        parts: request::Parts,
        body: &mut WasiBody,
        options: RequestOptions,
        head: &mut Option<oneshot::Sender<Result<response::Parts, Error>>>,
        pieces: &mpsc::Sender<Piece>,
    ) -> Result<(), Stop> {
        let (length, first) = self.length_of(&parts, body).await?;
        let headers = Vec::from_iter(parts.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        let (upload, outgoing) = channel_body(1);
        let send = async {
            if length != Some(0) {
                self.upload(&call, first, body, upload).await?;
            }
            std::future::pending().await
        };
        let receive = async {
            let started = start(&call, headers, length, reqwest::Body::wrap(outgoing), None);
            let mut incoming = within(options.first_byte_timeout, started).await?;
            head.take().map(|head| head.send(Ok(head_of(&call, &incoming))));
            let mut chunk = Chunk::default();
            while !chunk.is_last {
                chunk = chunk.next(&call, &mut incoming, &options).await?;
                let bytes = std::mem::take(&mut chunk.bytes);
                let held = Held { _budget: call.reserve(bytes.len())?, bytes };
                // The guest has dropped the body if no one receives.
                if !held.bytes.is_empty() && pieces.send(Ok(Some(Bytes::from_owner(held)))).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            failed = send => failed,
            received = receive => received,
        }
    }

    /// The body's length, if that is known before it is sent, and the chunk that was read to find out.
    async fn length_of(
        &self,
        parts: &request::Parts,
        body: &mut WasiBody,
    ) -> Result<(Option<usize>, Option<Bytes>), Stop> {
        if let Some(length) = stated_length(parts) {
            return Ok((Some(length), None));
        }
        let first = self.next_chunk(body).await?;
        Ok((first.is_none().then_some(0), first))
    }

    async fn upload(
        &self,
        call: &ToolCall<'_, Http>,
        mut first: Option<Bytes>,
        body: &mut WasiBody,
        upload: mpsc::Sender<Piece>,
    ) -> Result<(), Stop> {
        let mut sent = 0;
        loop {
            let chunk = if first.is_some() { first.take() } else { self.next_chunk(body).await? };
            sent += chunk.as_ref().map_or(0, Bytes::len);
            call.check_size(sent)?;
            let is_end = chunk.is_none();
            // No one receives if the server has answered without waiting for the rest.
            if upload.send(Ok(chunk)).await.is_err() || is_end {
                return Ok(());
            }
        }
    }

    async fn next_chunk(&self, body: &mut WasiBody) -> Result<Option<Bytes>, Stop> {
        match body.frame().await {
            // Trailers are not sent.
            Some(frame) => Ok(frame.map_err(|_| cut_short())?.into_data().ok()),
            // wasmtime ends a body in the same way when its guest is stopped half-way.
            None if self.guest_is_gone.is_cancelled() => Err(cut_short()),
            None => Ok(None),
        }
    }

    fn error_of(&self, setback: Setback) -> Error {
        match setback {
            Setback::Error(_, Cause::Denied | Cause::DeniedAsMissing) => Error::HttpRequestDenied,
            Setback::Error(_, Cause::OverLimit) => Error::HttpResponseBodySize(None),
            Setback::Error(_, Cause::AddressDenied) => Error::DestinationIpProhibited,
            Setback::Error(_, Cause::Unreachable) => Error::ConnectionRefused,
            Setback::Error(_, Cause::TimedOut) => Error::ConnectionReadTimeout,
            Setback::Error(_, Cause::BrokeOff) => Error::ConnectionTerminated,
            Setback::Error(ToolError::Invalid(_), _) => Error::HttpProtocolError,
            Setback::Error(
                ToolError::Denied(text)
                | ToolError::NotFound(text)
                | ToolError::OverLimit(text)
                | ToolError::Unavailable(text)
                | ToolError::Other(text),
                _,
            ) => Error::InternalError(Some(text)),
            Setback::Trap(fault) => {
                // This answer is not logged, so neither may anything be that the guest does with it.
                if fault.reason == Failure::HostRestarted {
                    self.broker.replay.iter().for_each(|log| log.hand_over_now());
                }
                // The first fault is the one that ends the turn.
                let _ = self.broker.fault.set(fault);
                Error::InternalError(None)
            }
        }
    }
}

/// `body` is `None` if it is streamed.
fn action_of(parts: &request::Parts, body: Option<Bytes>) -> Request {
    let headers = headers_as_text(&parts.headers);
    Request { method: parts.method.to_string(), url: parts.uri.to_string(), headers, body }
}

/// A guest may wait for the answer to a GET before it has finished the empty body.
fn stated_length(parts: &request::Parts) -> Option<usize> {
    let stated = parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    stated.or(matches!(parts.method, Method::GET | Method::HEAD).then_some(0))
}

fn cut_short() -> Stop {
    Stop::invalid("the request's body was not finished")
}

fn head_of(call: &ToolCall<'_, Http>, incoming: &Incoming) -> response::Parts {
    let (mut parts, ()) = http::Response::new(()).into_parts();
    parts.status = incoming.response.status();
    parts.headers = incoming.response.headers().clone();
    call.scrubbed(parts)
}

async fn within<T>(timeout: Option<Duration>, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
    let Some(timeout) = timeout else { return work.await };
    tokio::time::timeout(timeout, work).await.unwrap_or(Err(Stop::Network(egress::Error::TimedOut)))
}

type Frames = Pin<Box<dyn stream::Stream<Item = Result<Frame<Bytes>, Error>> + Send + Sync>>;

fn channel_body(capacity: usize) -> (mpsc::Sender<Piece>, StreamBody<Frames>) {
    let (sender, receiver) = mpsc::channel::<Piece>(capacity);
    let frames = stream::try_unfold(receiver, async |mut receiver| {
        let chunk = receiver.recv().await.unwrap_or(Err(Error::ConnectionTerminated))?;
        Ok(chunk.map(|chunk| (Frame::data(chunk), receiver)))
    });
    (sender, StreamBody::new(Box::pin(frames)))
}

/// A chunk of a response. Scrubbing holds back an end that may be the start of a secret, and adds it to the next.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    is_last: bool,
    so_far: ChunkScrubber,
}

/// Bytes that count against the memory budget until the guest has read them.
struct Held {
    bytes: Vec<u8>,
    _budget: Reservation,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Chunk {
    async fn next(
        self,
        call: &ToolCall<'_, Http>,
        incoming: &mut Incoming,
        options: &RequestOptions,
    ) -> Result<Self, Stop> {
        let next = within(options.between_bytes_timeout, incoming.chunk(call)).await?;
        Ok(call.scrubbed(Self { is_last: next.is_none(), bytes: next.unwrap_or_default().into(), ..self }))
    }
}

impl Reply for Chunk {
    type Given = Self;

    fn given(mut self, scrubber: impl FnOnce() -> Scrubber) -> Self {
        self.bytes = self.so_far.push_bytes(&scrubber(), &self.bytes, self.is_last);
        self
    }
}

impl Reply for response::Parts {
    type Given = Self;

    /// A header with a secret in its name is left out, since the mark is no valid name.
    fn given(mut self, scrubber: impl FnOnce() -> Scrubber) -> Self {
        let scrubber = scrubber();
        let kept = self.headers.iter().filter(|(name, _)| scrubber.text(name.as_str()) == name.as_str());
        let scrubbed = kept.filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(&scrubber.bytes(value.as_bytes())).ok()?))
        });
        self.headers = scrubbed.collect();
        self
    }
}
