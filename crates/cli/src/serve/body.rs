//! Reading the body of a request, within limits.

use std::time::Duration;

use axum::body::Body;
use futures_lite::StreamExt;
use tokio::time::timeout;

use crate::problem::Problem;

/// A body that stalls must not keep its place in the queue.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LONGEST_DISCARD: Duration = Duration::from_secs(2);

pub async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Problem> {
    let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
    loop {
        match timeout(LONGEST_SILENCE, pieces.next()).await {
            Ok(None) => return Ok(bytes),
            Ok(Some(Ok(piece))) if bytes.len() + piece.len() <= limit => bytes.extend_from_slice(&piece),
            Ok(Some(Ok(_))) => break,
            Ok(Some(Err(_))) => return Err(Problem::new("invalid_request", "the body of the request broke off")),
            Err(_) => return Err(Problem::new("request_timeout", "the body of the request stopped coming")),
        }
    }
    let message = format!("the request is larger than the server's --max-request-mib of {}", limit >> 20);
    Err(refuse(Body::from_stream(pieces), Problem::new("request_too_large", message)).await)
}

/// Discards the body first: a client that is cut off while it sends reports that, and not the problem.
pub async fn refuse(body: Body, problem: Problem) -> Problem {
    let _ = timeout(LONGEST_DISCARD, body.into_data_stream().take_while(Result::is_ok).count()).await;
    problem
}
