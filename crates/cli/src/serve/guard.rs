//! Who may use the server: the checks of the host name, the origin and the key.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use subtle::ConstantTimeEq;

use super::body;
use crate::problem::Problem;

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct Guard {
    /// Ask requests for this key, as `Authorization: Bearer KEY`
    #[arg(long, value_name = "KEY", env = "OCELLUS_API_KEY", hide_env_values = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    api_key: Option<String>,
    /// Let pages of this origin, such as http://localhost:5173, call the server; `*` lets all. Repeat it for several
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_origin: Vec<String>,
    /// Answer to this host name, as well as to localhost and IP addresses; `*` is any. Repeat it for several
    #[arg(long, value_name = "NAME", value_parser = host)]
    allow_host: Vec<String>,
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.trim_end_matches('/');
    let is_origin = text.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '*']));
    (is_origin || text == "*").then(|| text.into()).ok_or("write a scheme and a host, as in http://localhost:5173")
}

fn host(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && !text.contains(['/', ':'])).then(|| text.into()).ok_or("write a name, with no scheme or port")
}

fn lists(allowed: &[String], given: &str) -> bool {
    allowed.iter().any(|each| each == "*" || each.eq_ignore_ascii_case(given))
}

impl Guard {
    pub fn has_key(&self) -> bool {
        self.api_key.is_some()
    }

    /// Also answers to the name that it listens on.
    pub fn with_host(mut self, host: &str) -> Self {
        self.allow_host.extend(["localhost".into(), host.into()]);
        self
    }

    /// A page can point a name of its own at this machine, and is then of the same origin. It cannot do so with an address.
    pub(super) fn check_host(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let name = authority.as_ref().map_or("", Authority::host);
        if name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || lists(&self.allow_host, name) {
            return Ok(());
        }
        let message = format!("this server does not answer to the host name {name:?}; start it with --allow-host");
        Err(Problem::new("host_not_allowed", message))
    }

    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        match headers.get(header::ORIGIN).map(|origin| String::from_utf8_lossy(origin.as_bytes())) {
            Some(origin) if !lists(&self.allow_origin, &origin) => {
                let message = format!("pages of {origin:?} may not call this server; start it with --allow-origin");
                Err(Problem::new("origin_not_allowed", message))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_key(&self, request: &Request) -> Result<(), Problem> {
        let Some(key) = self.api_key.as_ref().filter(|_| request.uri().path() != "/health") else { return Ok(()) };
        let sent = request.headers().get(header::AUTHORIZATION).and_then(|it| it.as_bytes().split_at_checked(7));
        match sent.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")) {
            Some((_, sent)) if sent.trim_ascii().ct_eq(key.as_bytes()).into() => Ok(()),
            Some(_) => Err(Problem::new("invalid_api_key", "the API key is not this server's")),
            None => Err(Problem::new("invalid_api_key", "this server needs a key, as `Authorization: Bearer KEY`")),
        }
    }
}

/// Stands before every route.
pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    if let Err(problem) = guard.check_host(request.headers()).and_then(|()| guard.check_origin(request.headers())) {
        return body::refuse(request.into_body(), problem).await.into_response();
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    let admitted = guard.check_key(&request);
    let mut response = match admitted {
        // A browser asks for leave without the key.
        _ if origin.is_some() && request.method() == Method::OPTIONS => preflight(request.headers()),
        Ok(()) => next.run(request).await,
        Err(problem) => body::refuse(request.into_body(), problem).await.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::VARY, HeaderValue::from_static("origin"));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    response
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}
