//! An echo agent on the official Rust SDK, on the loopback port that its argument names.

use std::sync::Arc;

use a2a::{A2AError, Artifact, StreamResponse, Task, TaskState, TaskStatus};
use a2a_server::{AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore};
use axum::serve::ListenerExt;
use futures::stream::{self, BoxStream};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, call: ExecutorContext) -> Events {
        let parts = call.message.iter().flat_map(|message| message.parts.clone()).collect();
        let result = Artifact {
            artifact_id: "result".to_owned(),
            name: None,
            description: None,
            parts,
            metadata: None,
            extensions: None,
        };
        let task = Task {
            id: call.task_id,
            context_id: call.context_id,
            status: TaskStatus { state: TaskState::Completed, message: None, timestamp: None },
            artifacts: Some(vec![result]),
            history: Some(Vec::from_iter(call.message)),
            metadata: None,
        };
        Box::pin(stream::iter([Ok(StreamResponse::Task(task))]))
    }

    fn cancel(&self, _: ExecutorContext) -> Events {
        Box::pin(stream::empty())
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let routes =
        a2a_server::jsonrpc::jsonrpc_router(Arc::new(DefaultRequestHandler::new(Echo, InMemoryTaskStore::new())));
    let listener =
        tokio::net::TcpListener::bind(format!("127.0.0.1:{}", std::env::args().nth(1).unwrap_or_default())).await?;
    axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default()), routes).await
}
