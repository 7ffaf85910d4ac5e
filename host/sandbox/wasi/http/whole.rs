//! A request of a turn that keeps a log. It is sent once all of it is there, since a person may have to see all of it, and
//! its response reaches the guest in one piece, so that how it arrived cannot change what the guest does.

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::{HeaderName, HeaderValue, StatusCode, request};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::{Chunk, Held, Hooks, Rest, Sender, action_of, cut_short, head_of, stated_length, within};
use crate::policy::Reservation;
use crate::policy::capabilities::http::{Http, Request};
use crate::sandbox::Fault;
use crate::sandbox::broker::{Broker, Setback, Stop, Ticket, ToolCall, Verbatim};
use crate::sandbox::tools::http::{describe, start};

/// The body of a request, which only the guest's own thread takes, and so at the same points in every run.
pub(super) struct Upload {
    body: WasiBody,
    /// Until it is whole. What comes after that is thrown away.
    gathering: Option<(Gathered, oneshot::Sender<Whole>)>,
}

struct Gathered {
    parts: request::Parts,
    bytes: Vec<u8>,
    held: Reservation,
}

struct Whole {
    ticket: Ticket<Http>,
    action: Request,
    /// Its body has moved to `bytes`.
    request: Gathered,
    bytes: Bytes,
    is_cut_short: bool,
}

#[derive(Serialize, Deserialize)]
struct Response {
    status: u16,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    /// Why the body ends where it does, if that is not its end.
    setback: Option<Setback>,
}

impl Hooks {
    pub(super) fn send_whole(
        &mut self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> impl Future<Output = Result<(http::Response<WasiBody>, Rest), Error>> + Send + use<> {
        let sender = self.sender.clone();
        let (parts, body) = request.into_parts();
        let (tell, whole) = oneshot::channel();
        let gathered = Gathered { parts, bytes: Vec::new(), held: sender.broker.sandbox.budget.reserve() };
        self.uploads.push(Upload { body, gathering: Some((gathered, tell)) });
        self.take_uploads();
        async move {
            let Whole { ticket, action, request, bytes, is_cut_short } =
                whole.await.map_err(|_| Error::ConnectionTerminated)?;
            let fetch = |call| sender.fetch(call, request, bytes, is_cut_short, options);
            let response =
                sender.broker.begin(ticket, action, fetch).await.and_then(|(response, _)| sender.deliver(response));
            Ok((response.map_err(|setback| sender.error_of(setback))?, Box::new(async { Ok(()) }) as Rest))
        }
    }

    pub(super) fn take_uploads(&mut self) {
        self.uploads.retain_mut(|upload| upload.take(&self.sender.broker));
    }
}

impl Upload {
    /// Takes all that the guest has written. False once it can write no more.
    fn take(&mut self, broker: &Broker) -> bool {
        loop {
            let most = broker.client.limits.tool_reply.bytes();
            let is_whole = |Gathered { parts, bytes, .. }: &Gathered| {
                bytes.len() > most || stated_length(parts).is_some_and(|length| length == bytes.len())
            };
            if self.gathering.as_ref().is_some_and(|(gathered, _)| is_whole(gathered)) {
                self.hand_on(broker, false);
            }
            let Some(frame) = unconstrained(self.body.frame()).now_or_never() else { return true };
            // Trailers come last, and are not sent.
            let is_cut_short = matches!(frame, Some(Err(_)));
            let Some(chunk) = frame.and_then(|frame| frame.ok()?.into_data().ok()) else {
                self.hand_on(broker, is_cut_short);
                return false;
            };
            if let Some((Gathered { bytes, held, .. }, _)) = &mut self.gathering {
                // It is held as it grows, and once more for whoever confirms it.
                if !held.grow(3 * chunk.len()) {
                    let _ = broker.fault.set(Fault::out_of_budget());
                    return false;
                }
                bytes.extend(chunk);
            }
        }
    }

    fn hand_on(&mut self, broker: &Broker, is_cut_short: bool) {
        let Some((mut request, tell)) = self.gathering.take() else { return };
        let bytes = Bytes::from(std::mem::take(&mut request.bytes));
        let parts = &request.parts;
        let action = action_of(parts, Some(bytes.clone()));
        let headers = parts.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let ticket = broker.ticket("send", |arguments| describe(arguments, &action, headers, &bytes));
        // The guest may have given the request up.
        let _ = tell.send(Whole { ticket, action, request, bytes, is_cut_short });
    }
}

impl Sender {
    async fn fetch(
        &self,
        call: ToolCall<'_, Http>,
        Gathered { parts, held: _held, .. }: Gathered,
        bytes: Bytes,
        is_cut_short: bool,
        options: RequestOptions,
    ) -> Result<Verbatim<Response>, Stop> {
        if is_cut_short {
            return Err(cut_short());
        }
        let _permit = self.in_flight.acquire().await;
        let headers = Vec::from_iter(parts.headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        let started = start(&call, headers, Some(bytes.len()), bytes.into(), None);
        let mut incoming = within(options.first_byte_timeout, started).await?;
        let head = head_of(&call, &incoming);
        let mut body = Vec::new();
        let mut held = call.reserve(0)?;
        let received = async {
            let mut chunk = Chunk::default();
            while !chunk.is_last {
                chunk = chunk.next(&call, &mut incoming, &options).await?;
                held.absorb(call.reserve(2 * chunk.bytes.len())?);
                body.append(&mut chunk.bytes);
            }
            Ok(())
        };
        let setback = match received.await {
            Err(trap @ Stop::Trap(_)) => return Err(trap),
            received => received.err().map(|stop| call.note_stop(stop)),
        };
        if setback.is_none() {
            incoming.note_whole(&call, &body);
        }
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
        // Its head and each of its chunks have been scrubbed.
        Ok(Verbatim(Response { status: head.status.as_u16(), headers, body, setback }))
    }

    fn deliver(
        &self,
        Response { status, headers, body, setback }: Response,
    ) -> Result<http::Response<WasiBody>, Setback> {
        let mut held = self.broker.sandbox.budget.reserve();
        if !held.grow(body.len()) {
            return Err(Fault::out_of_budget().into());
        }
        let body = (!body.is_empty()).then(|| Ok(Frame::data(Bytes::from_owner(Held { bytes: body, _budget: held }))));
        let frames = body.into_iter().chain(setback.map(|setback| Err(self.error_of(setback))));
        let mut response = http::Response::new(StreamBody::new(stream::iter(frames)).boxed_unsync());
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
        let header =
            |(name, value): (String, Vec<u8>)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        *response.headers_mut() = headers.into_iter().filter_map(header).collect();
        Ok(response)
    }
}
