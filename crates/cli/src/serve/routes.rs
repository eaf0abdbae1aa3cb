//! The routes. A client that leaves has its handler dropped, and with it its place and its updates.

use std::convert::Infallible;
use std::sync::{Arc, mpsc};

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use futures_lite::{StreamExt, stream};
use ocellus::{Event, Input, Limits, Options};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::body;
use super::engine::{Job, Update};
use super::guard::{self, Guard};
use super::queue::Queue;
use super::reach::Reach;
use super::reply::{self, Reply};
use crate::problem::Problem;
use crate::request::{Conversation, Defaults, read_settings};

pub struct Server {
    /// At least one.
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
    pub limits: Limits,
    pub started: u64,
    pub queue: Arc<Queue>,
    pub defaults: Defaults,
    pub reach: Reach,
    pub jobs: mpsc::Sender<Job>,
}

type Shared = State<Arc<Server>>;

/// A request that has been understood.
struct Order {
    conversation: Conversation,
    options: Options,
    streams: bool,
    reply: Reply,
}

pub fn router(server: Server, guard: Guard) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/v1/models", get(models))
        .route("/v1/models/{*name}", get(model))
        .route("/v1/chat/completions", post(complete))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_route)
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(Arc::new(server))
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new("method_not_allowed", format!("{} does not take {method}", uri.path()))
}

async fn unknown_route(uri: Uri) -> Problem {
    let routes = "POST /v1/chat/completions, GET /v1/models and GET /health";
    Problem::new("unknown_route", format!("there is no {}; this server has {routes}", uri.path()))
}

async fn health(State(server): Shared) -> Response {
    let (running, waiting) = server.queue.load();
    let (code, status) = if server.queue.is_stuck() {
        (StatusCode::SERVICE_UNAVAILABLE, "device_failed")
    } else {
        (StatusCode::OK, "ok")
    };
    (code, reply::json(&json!({"status": status, "running": running, "waiting": waiting}))).into_response()
}

async fn models(State(server): Shared) -> Response {
    let data: Value = server.names.iter().map(|name| server.describe(name)).collect();
    reply::json(&json!({"object": "list", "data": data}))
}

async fn model(State(server): Shared, name: Result<Path<String>, PathRejection>) -> Result<Response, Problem> {
    let name = name.map(|Path(name)| name).unwrap_or_default();
    server.check_name(&name).map(|()| reply::json(&server.describe(&name)))
}

async fn complete(State(server): Shared, body: Body) -> Result<Response, Problem> {
    // The place is taken first and the media are decoded last, so that the queue bounds the memory too.
    let admission = match server.queue.admit() {
        Ok(admission) => admission,
        Err(problem) => return Err(body::refuse(body, problem).await),
    };
    let body = body::read(body, server.limits).await?;
    let parser = server.clone();
    let (order, admission) = off_thread(move || Ok((parser.parse(&body)?, admission))).await?;
    let Order { conversation, options, streams, mut reply } = order;

    let (turn, id) = (server.queue.turn(admission).await, reply.id.clone());
    let (sender, mut updates) = unbounded_channel();
    off_thread(move || {
        let prepared = server.defaults.prepare(conversation, options)?;
        server.jobs.send(Job { id, prepared, turn, updates: sender }).map_err(|_| broken())
    })
    .await?;

    // The status waits for the model, which may yet refuse the prompt.
    loop {
        let event = updates.recv().await.ok_or_else(broken)??;
        if streams {
            return Ok(event_stream(reply, event, updates));
        }
        if let Some(completion) = reply.whole(event) {
            return Ok(reply::json(&completion));
        }
    }
}

fn event_stream(mut reply: Reply, first: Event, mut updates: UnboundedReceiver<Update>) -> Response {
    let opening = stream::once(reply.opening(0));
    let updates = stream::once(Ok(first)).chain(stream::poll_fn(move |context| updates.poll_recv(context)));
    let data = opening.chain(updates.flat_map(move |update| stream::iter(reply.chunks(update))));
    let events = data.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data)));
    Sse::new(events).keep_alive(KeepAlive::new()).into_response()
}

/// Work that blocks or takes long would hold up every stream.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(|_| broken())?
}

fn broken() -> Problem {
    Problem::new("internal", "the server failed at this request; its log may say why")
}

impl Server {
    fn describe(&self, name: &str) -> Value {
        let inputs = &self.inputs;
        json!({"id": name, "object": "model", "created": self.started, "owned_by": "ocellus", "inputs": inputs})
    }

    fn check_name(&self, name: &str) -> Result<(), Problem> {
        if self.names.iter().any(|own| own == name) {
            return Ok(());
        }
        let message = format!("this server runs {:?}; name that model or none, or start it with --name", self.names[0]);
        Err(Problem::new("model_not_found", message).at("model"))
    }

    fn parse(&self, body: &[u8]) -> Result<Order, Problem> {
        let mut fields: Map<String, Value> = ocellus::parse_json(body)
            .map_err(|error| Problem::new("invalid_json", format!("the body is not a JSON object: {error}")))?;
        let mut take = |name: &str| fields.shift_remove(name).filter(|value| !value.is_null());
        let name = match take("model").filter(|name| *name != "") {
            None => self.names[0].clone(),
            Some(Value::String(name)) => self.check_name(&name).map(|()| name)?,
            Some(_) => return Err(Problem::in_field("model", "must be a text")),
        };
        let streams = take("stream").map_or(Some(false), |stream| stream.as_bool());
        let streams = streams.ok_or_else(|| Problem::in_field("stream", "must be true or false"))?;
        let reply = Reply::new(name, take("stream_options").is_some_and(|options| options["include_usage"] == true));
        let messages = take("messages");
        // First, so that a misspelt "messages" gets the right spelling.
        let options = read_settings(&fields)?;
        let mut conversation = Conversation::parse(messages.as_ref())?;
        self.limits.check_media_count(conversation.attachments().count())?;
        for attachment in conversation.attachments() {
            self.reach.permit(&mut attachment.location)?;
        }
        Ok(Order { conversation, options, streams, reply })
    }
}
