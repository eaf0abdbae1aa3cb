//! A problem as OpenAI's error body, with the status that its clients turn into an exception.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::reply;
use crate::problem::Problem;
use crate::terminal;

fn status(code: &str) -> StatusCode {
    match code {
        "invalid_api_key" => StatusCode::UNAUTHORIZED,
        "host_not_allowed" | "origin_not_allowed" => StatusCode::FORBIDDEN,
        "model_not_found" | "unknown_route" => StatusCode::NOT_FOUND,
        "method_not_allowed" => StatusCode::METHOD_NOT_ALLOWED,
        "request_timeout" => StatusCode::REQUEST_TIMEOUT,
        "request_too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "queue_full" => StatusCode::TOO_MANY_REQUESTS,
        "out_of_memory" => StatusCode::SERVICE_UNAVAILABLE,
        "invalid_json" | "invalid_request" | "invalid_option" | "invalid_image" | "invalid_video" | "invalid_audio"
        | "unsupported_option" | "unsupported_input" | "url_not_allowed" | "file_not_allowed" | "prompt_too_long"
        | "audio_too_long" | "limit_exceeded" | "no_token_allowed" | "template" => StatusCode::BAD_REQUEST,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub fn body(Problem { code, message, field }: &Problem) -> Value {
    let kind = match status(code) {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_server_error() => "server_error",
        _ => "invalid_request_error",
    };
    let code = match *code {
        // Clients that trim a conversation look for this name.
        "prompt_too_long" => "context_length_exceeded",
        "request_too_large" => "limit_exceeded",
        other => other,
    };
    json!({"error": {"message": message, "type": kind, "param": field, "code": code}})
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = status(self.code);
        terminal::note(&format!("refused: {} {}", status.as_u16(), self.code));
        let mut response = (status, reply::json(&body(&self))).into_response();
        let headers = response.headers_mut();
        match status {
            StatusCode::TOO_MANY_REQUESTS => headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1")),
            StatusCode::UNAUTHORIZED => headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            _ => None,
        };
        response
    }
}
