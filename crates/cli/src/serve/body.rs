//! Reading the body of a request, within limits.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_lite::StreamExt;
use ocellus::{Error, Limits};
use tokio::time::timeout;

use crate::problem::Problem;

/// A body that stalls must not keep its place in the queue.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_DISCARD: Duration = Duration::from_secs(2);

/// A body that says it is too large is refused before any of it is kept.
pub async fn read(body: Body, limits: Limits) -> Result<Vec<u8>, Problem> {
    let stated = usize::try_from(HttpBody::size_hint(&body).lower()).unwrap_or(usize::MAX);
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut verdict = limits.check_request(stated).map_err(too_large);
    while verdict.is_ok() {
        match timeout(LONGEST_SILENCE, pieces.next()).await {
            Ok(None) => break,
            Ok(Some(Ok(piece))) => {
                verdict = limits.check_request(bytes.len() + piece.len()).map_err(too_large);
                if verdict.is_ok() {
                    bytes.extend_from_slice(&piece);
                }
            }
            Ok(Some(Err(_))) => return Err(Problem::new("invalid_request", "the body of the request broke off")),
            Err(_) => return Err(Problem::new("request_timeout", "the body of the request stopped coming")),
        }
    }
    match verdict {
        Ok(()) => Ok(bytes),
        Err(problem) => Err(refuse(Body::from_stream(pieces), problem).await),
    }
}

fn too_large(error: Error) -> Problem {
    Problem::new("request_too_large", error.to_string())
}

/// Discards the body first: a client that is cut off while it sends reports that, and not the problem.
pub async fn refuse(body: Body, problem: Problem) -> Problem {
    let _ = timeout(LONGEST_DISCARD, body.into_data_stream().take_while(Result::is_ok).count()).await;
    problem
}
