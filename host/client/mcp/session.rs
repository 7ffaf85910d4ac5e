//! One session with a server: starting it, listing its tools and calling one.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use futures_util::FutureExt;
use http::HeaderMap;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ClientResult, ErrorCode,
    ErrorData, GetExtensions, Implementation, ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
    ServerNotification, ServerRequest, ServerResult, Tool,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, PeerRequestOptions, RequestContext, RequestHandle,
    RunningService, serve_client_with_lifecycle,
};
use rmcp::{RoleClient, Service, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, SetOnce};

use super::incoming::Observed;
use super::program::{self, ANSWER_MALFORMED, ANSWER_TOO_LARGE, EXIT_WAIT, LastWords};
use super::streamable_http::{self, Exchange};
use super::{Connector, ToolAnswer, malformed};
use crate::a2a::text::excerpt;
use crate::a2a::{Json, Trace};
use crate::client::{Cause, Error, Http, ReplyLimit, Result};
use crate::identity::proof;
use crate::policy::mcp_server::{Definition, Definitions};

const MAX_PAGES: usize = 1_000;
/// A list is never relied on for longer, whatever its server promises.
const LIST_LIFETIME: Duration = Duration::from_secs(60);
/// For telling a server that a request or a session is given up.
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Session {
    service: RunningService<RoleClient, Refusing>,
    observed: Arc<Observed>,
    /// `None` for a server at a URL.
    last_words: Option<LastWords>,
    /// Held while the tools are listed, so that calls side by side share one list.
    listed: Mutex<Option<Arc<Listing>>>,
    /// When it was first asked for a list that it has not given.
    silent_since: ArcSwapOption<Instant>,
}

/// A server's tools at one moment, scrubbed.
pub struct Listing {
    pub tools: Definitions,
    /// Those that could not be pinned, each with the reason.
    pub left_out: BTreeMap<String, String>,
    /// Until then the server's tools are known to be these: when it was asked, or as long after as it promised.
    holds_until: Instant,
    tool_changes: u64,
}

pub struct ToolRequest {
    pub tool: String,
    pub arguments: Arc<Map<String, Value>>,
    pub trace: Trace,
    pub limit: ReplyLimit,
}

/// Offers a server nothing: no model, no folders, and no person to ask.
struct Refusing;

/// Tells the server if it is dropped before the answer has come.
struct Unanswered(Option<RequestHandle<RoleClient>>);

impl Session {
    pub async fn start(connector: &Connector) -> Result<Self> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        match Self::start_as(connector, either).await {
            // Programs on older SDKs exit when the first request is not `initialize`.
            Err(Error { cause: Cause::Broken, .. }) => Self::start_as(connector, ClientLifecycleMode::Initialize).await,
            started => started,
        }
    }

    async fn start_as(connector: &Connector, mode: ClientLifecycleMode) -> Result<Self> {
        let observed = Arc::<Observed>::default();
        let (started, last_words) = match connector {
            Connector::Http(remote) => (
                serve_client_with_lifecycle(Refusing, streamable_http::transport(remote, &observed), mode).boxed(),
                None,
            ),
            Connector::Stdio { program, secrets, writ, http } => {
                let last_words = LastWords::default();
                let pipes = program::start(program, secrets, writ, http, &observed, &last_words)?;
                (serve_client_with_lifecycle(Refusing, pipes, mode).boxed(), Some(last_words))
            }
        };
        let limit = connector.http().limits.mcp_timeout;
        let started = tokio::time::timeout(limit.duration(), started).await;
        let http = connector.http();
        let Ok(started) = started else {
            let error = Cause::TimedOut.because(format!("it did not start a session within {limit} (`mcp_timeout`)"));
            return Err(last_words.unwrap_or_default().explain(error, &http));
        };
        let error = match started {
            Ok(service) => {
                return Ok(Self {
                    service,
                    observed,
                    last_words,
                    listed: Mutex::default(),
                    silent_since: ArcSwapOption::empty(),
                });
            }
            Err(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => *fallback,
            Err(error) => error,
        };
        if let Some(end) = observed.end.get() {
            return Err(end.clone());
        }
        Err(match error {
            ClientInitializeError::JsonRpcError(said) => refusal(&http, &said),
            ClientInitializeError::NoCompatibleProtocolVersion { .. } => {
                Cause::Unsupported.because(http.quote(&error.to_string()))
            }
            ClientInitializeError::TransportError { .. } | ClientInitializeError::ConnectionClosed(_) => {
                match last_words {
                    Some(words) => words.explain_end("the program ended before its session began", &http).await,
                    None => Cause::Broken.because("the connection ended before the session began"),
                }
            }
            _ => malformed("it does not start a session"),
        })
    }

    pub fn is_over(&self) -> bool {
        self.observed.end.initialized() || self.service.is_transport_closed()
    }

    /// Whether it has left the request for its tools unanswered for that long.
    pub fn is_silent_for(&self, patience: Duration) -> bool {
        self.silent_since.load().as_ref().is_some_and(|since| since.elapsed() >= patience)
    }

    pub async fn close(mut self) {
        let _ = self.service.close_with_timeout(FAREWELL).await;
    }

    /// As they were at `since`, or later.
    pub async fn tools(&self, connector: &Connector, since: Instant) -> Result<Arc<Listing>> {
        let mut listed = self.listed.lock().await;
        let asked = Instant::now();
        let tool_changes = self.observed.tool_changes.load(Ordering::SeqCst);
        let holds = |it: &&Arc<Listing>| {
            it.tool_changes == tool_changes && it.holds_until >= since && asked < it.holds_until + LIST_LIFETIME
        };
        if let Some(listing) = listed.as_ref().filter(holds) {
            return Ok(listing.clone());
        }
        self.silent_since.rcu(|since| since.clone().or_else(|| Some(Arc::new(asked))));
        let pages = self.pages(connector).await;
        self.silent_since.store(None);
        let (tools, promised) = pages?;
        let mut listing = Listing {
            tools: Definitions::new(),
            left_out: BTreeMap::new(),
            holds_until: asked + promised,
            tool_changes,
        };
        let http = connector.http();
        tools.into_iter().for_each(|tool| listing.add(tool, &http));
        Ok(listed.insert(Arc::new(listing)).clone())
    }

    /// Also returns for how long the server says that they hold.
    async fn pages(&self, connector: &Connector) -> Result<(Vec<Tool>, Duration)> {
        let limit = connector.http().limits.tool_reply;
        let mut tools = Vec::new();
        let mut promised = LIST_LIFETIME;
        let mut cursors = HashSet::new();
        let mut cursor = None;
        let mut bytes = 0;
        loop {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let result = self.request(connector, request.into(), limit.into(), HeaderMap::new()).await?;
            let ServerResult::ListToolsResult(page) = result else { return Err(malformed("it is no list of tools")) };
            promised = promised.min(Duration::from_millis(page.ttl_ms.unwrap_or(0)));
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            let Some(next) = &cursor else { return Ok(([tools, page.tools].concat(), promised)) };
            bytes += Json::of(&page.tools).as_str().len() + next.len();
            if !cursors.insert(next.clone()) || cursors.len() >= MAX_PAGES || bytes > limit.bytes() {
                return Err(Cause::TooLarge
                    .because(format!("its list of tools does not end within {MAX_PAGES} pages and {limit}")));
            }
            tools.extend(page.tools);
        }
    }

    /// With `SessionExpired`, the server has not acted on it. Dropping it cancels the call.
    pub async fn call(&self, connector: &Connector, call: &ToolRequest) -> Result<ToolAnswer> {
        if self.is_over() {
            return Err(Cause::SessionExpired.because("the session ended before the call was sent"));
        }
        let headers = proof::trace_headers(&call.trace, None).into_iter().chain(call.trace.parent_header());
        let headers = headers.chain(call.trace.steered_header());
        let headers = headers.filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?))).collect();
        let params = CallToolRequestParams::new(call.tool.clone()).with_arguments(Map::clone(&call.arguments));
        let answer = async {
            let result =
                self.request(connector, CallToolRequest::new(params).into(), call.limit.clone(), headers).await?;
            ToolAnswer::read(result, &connector.http().scrubber)
        };
        answer.await.map_err(|error| Error { may_have_been_delivered: error.leaves_doubt(), ..error })
    }

    /// Adds what a program last wrote.
    pub fn explain(&self, error: Error, connector: &Connector) -> Error {
        self.last_words.clone().unwrap_or_default().explain(error, &connector.http())
    }

    async fn request(
        &self,
        connector: &Connector,
        mut request: ClientRequest,
        limit: ReplyLimit,
        headers: HeaderMap,
    ) -> Result<ServerResult> {
        self.observed.note_own_request();
        let exchange = Arc::new(Exchange { limit, headers, failure: SetOnce::new() });
        request.extensions_mut().insert(exchange.clone());
        let answered = async {
            let handle = self.service.send_request_with_option(request, PeerRequestOptions::no_options()).await?;
            let mut unanswered = Unanswered(None);
            let answer = (&mut unanswered.0.insert(handle).rx).await;
            unanswered.0 = None;
            answer.unwrap_or(Err(ServiceError::TransportClosed))
        };
        let answer = tokio::select! {
            biased;
            _ = exchange.failure.wait() => Err(ServiceError::TransportClosed),
            answer = answered => answer,
        };
        let error = match (answer, exchange.failure.get()) {
            (Ok(result), _) => return Ok(result),
            (Err(_), Some(failure)) => failure.clone(),
            (Err(ServiceError::McpError(said)), None) => refusal(&connector.http(), &said),
            (Err(_), None) => self.cause_of_break().await,
        };
        if error.cause == Cause::SessionExpired {
            self.observed.end_with(Cause::Broken.because("the session expired"));
        }
        Err(error)
    }

    async fn cause_of_break(&self) -> Error {
        // A write to a program fails before its exit is seen.
        let wait = if self.last_words.is_some() { 3 * EXIT_WAIT } else { Duration::ZERO };
        let end = tokio::time::timeout(wait, self.observed.end.wait()).await.cloned();
        end.unwrap_or_else(|_| Cause::Broken.because("the connection ended before the answer"))
    }
}

impl Listing {
    fn add(&mut self, tool: Tool, http: &Http) {
        let hints = serde_json::to_value(&tool.annotations).unwrap_or_default();
        let hints =
            hints.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), value.as_bool()?)));
        let schema = json!(tool.input_schema).to_string();
        let input_schema = match http.scrubber.text(&schema) {
            std::borrow::Cow::Borrowed(_) => Arc::unwrap_or_clone(tool.input_schema),
            std::borrow::Cow::Owned(scrubbed) => serde_json::from_str(&scrubbed).unwrap_or_default(),
        };
        let description = http.scrubber.text(tool.description.as_deref().unwrap_or_default()).into_owned();
        let definition = Definition { description, input_schema, hints: hints.collect() };
        let name = http.scrubber.text(&tool.name).into_owned();
        let is_repeated = self.tools.remove(&name).is_some() || self.left_out.contains_key(&name);
        match if is_repeated { Err("the server lists it more than once".to_owned()) } else { definition.check(&name) } {
            Ok(()) => drop(self.tools.insert(name, definition)),
            Err(cause) => drop(self.left_out.insert(excerpt(&name, 200), cause)),
        }
    }
}

/// For a JSON-RPC error.
pub(super) fn refusal(http: &Http, ErrorData { code, message, .. }: &ErrorData) -> Error {
    let words = http.quote(message);
    match *code {
        ANSWER_TOO_LARGE => Cause::TooLarge.because(words),
        ANSWER_MALFORMED => Cause::InvalidReply.because(words),
        ErrorCode(code) => {
            Error { code: Some(code.into()), ..Cause::McpRefused.because(format!("it said ({code}): {words}")) }
        }
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some((handle, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(tokio::time::timeout(FAREWELL, handle.cancel(None)));
        }
    }
}

impl Service<RoleClient> for Refusing {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> std::result::Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "this client refuses requests from servers", None)),
        }
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> std::result::Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("writ", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
