//! The hub's HTTP protocol: describing a file, fetching it, and what each refusal means.

use std::io::Read;
use std::time::{Duration, Instant};

use ureq::http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use ureq::{Agent, Body};

use super::HubConfig;
use super::agent::{LONGEST_TIMEOUT, MAX_REDIRECTS, agent};
use super::cache::is_commit;
use super::headers::{asked_pause, parse_etag, range_start};
use super::retry::{Failure, in_words};
use super::url;
use crate::CheckpointError;

/// What a captive portal or a proxy's error page amounts to.
pub(super) const WEB_PAGE: &str = "the server sent a web page in place of the file, as a network's sign-in does";

/// A file of the model at a branch, tag or commit.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    pub(super) revision: &'a str,
    pub(super) file: &'a str,
}

/// What the hub says about an [`Address`].
pub(super) struct Description {
    /// The commit that the revision names. Mirrors leave it out when the file is missing.
    pub(super) commit: Option<String>,
    /// `None` if there is no such file.
    pub(super) blob: Option<Blob>,
}

/// The identity of a file's content.
pub(super) struct Blob {
    /// Safe as a file name. For large files it is the content's SHA-256.
    pub(super) etag: String,
    pub(super) size: u64,
}

pub(super) struct Client {
    agent: Agent,
    id: String,
    endpoint: String,
    shown_endpoint: String,
    origin: Uri,
    authorization: Option<HeaderValue>,
    stall_timeout: Duration,
}

impl Client {
    pub(super) fn new(id: &str, config: &HubConfig) -> Result<Self, CheckpointError> {
        let endpoint = config.endpoint.trim_end_matches('/').to_owned();
        let origin = url::parse(&endpoint).ok_or_else(|| CheckpointError::InvalidName {
            what: "hub endpoint",
            value: config.shown_endpoint(),
            remedy: "set HF_ENDPOINT to a URL that starts with https:// or http://",
        })?;
        let (agent, stall_timeout) = (agent(config)?, config.stall_timeout.min(LONGEST_TIMEOUT));
        let authorization = config.token.as_deref().map(bearer).transpose()?;
        let shown_endpoint = config.shown_endpoint();
        Ok(Self { agent, id: id.to_owned(), endpoint, shown_endpoint, origin, authorization, stall_timeout })
    }

    /// Asks about a file without fetching it, within `timeout`, redirects included.
    pub(super) fn describe(&self, address: Address<'_>, timeout: Duration) -> Result<Description, Failure> {
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let mut url = self.start_url(address)?;
        let (mut commit, mut etag, mut size) = (None::<String>, None::<String>, None);
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(address, &url, Ask::Head { deadline })?;
            let status = response.status();
            // Once a redirect has vouched for the file, a bare 404 is a fault of the place that it led to.
            let is_absent = match header(&response, "x-error-code") {
                Some(code) => code == "EntryNotFound",
                None => commit.is_none() && etag.is_none(),
            };
            // A redirect describes the file in headers of its own; its plain ones describe the redirect.
            let field =
                |linked, plain| header(&response, linked).or(header(&response, plain).filter(|_| status == 200));
            commit = commit.or(header(&response, "x-repo-commit").filter(|hash| is_commit(hash)).map(str::to_owned));
            etag = etag.or(field("x-linked-etag", "etag").and_then(parse_etag));
            size = size.or(field("x-linked-size", "content-length").and_then(|size| size.parse().ok()));

            if status == 404 && is_absent {
                return Ok(Description { commit, blob: None });
            } else if status != 200 && !status.is_redirection() {
                return Err(self.refusal(address, &url, &response));
            } else if let (Some(_), Some(etag), Some(size)) = (&commit, &etag, size) {
                return Ok(Description { commit, blob: Some(Blob { etag: etag.clone(), size }) });
            } else if status == 200 {
                let cause = "the answer lacks the commit, etag or size that a hub gives (is HF_ENDPOINT right?)";
                return Err(Failure::Final(self.network_error(address, cause)));
            }
            url = self.redirect(address, &url, &response)?;
        }
        Err(Failure::Final(self.network_error(address, "too many redirects")))
    }

    /// The file's content from `offset`, or from 0 if the server ignores ranges, and which of the two it is. An answer
    /// whose headers show it to be something other than a file of `size` bytes is a failure.
    ///
    /// Each call starts at the hub, since the links that it hands out expire.
    pub(super) fn fetch(
        &self,
        address: Address<'_>,
        offset: u64,
        size: Option<u64>,
    ) -> Result<(u64, impl Read + use<>), Failure> {
        let mut url = self.start_url(address)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(address, &url, Ask::Get { offset })?;
            let sent_from = header(&response, "content-range").and_then(range_start);
            let start = match response.status() {
                StatusCode::OK => 0,
                StatusCode::PARTIAL_CONTENT if sent_from == Some(offset) => offset,
                StatusCode::PARTIAL_CONTENT => {
                    return Err(Failure::passing(self.network_error(address, "the server sent the wrong range")));
                }
                status if status.is_redirection() => {
                    url = self.redirect(address, &url, &response)?;
                    continue;
                }
                _ => return Err(self.refusal(address, &url, &response)),
            };
            if let Some(cause) = size.and_then(|size| mismatch(&response, size)) {
                return Err(Failure::passing(self.network_error(address, cause)));
            }
            return Ok((start, response.into_body().into_reader()));
        }
        Err(Failure::Final(self.network_error(address, "too many redirects")))
    }

    /// Names the hub's own URL, never a redirect's, whose query is a credential.
    pub(super) fn network_error(&self, address: Address<'_>, cause: impl ToString) -> CheckpointError {
        let url = format!("{}{}", self.shown_endpoint, self.path(address));
        CheckpointError::Network { url, cause: cause.to_string().replace(char::is_control, " ") }
    }

    fn path(&self, Address { revision, file }: Address<'_>) -> String {
        format!("/{}/resolve/{}/{}", self.id, url::encode(revision, b""), url::encode(file, b"/"))
    }

    fn start_url(&self, address: Address<'_>) -> Result<Uri, Failure> {
        url::parse(&format!("{}{}", self.endpoint, self.path(address)))
            .ok_or_else(|| Failure::Final(self.network_error(address, "the URL is malformed")))
    }

    fn redirect(&self, address: Address<'_>, from: &Uri, response: &Response<Body>) -> Result<Uri, Failure> {
        header(response, "location").and_then(|location| url::follow(from, location)).ok_or_else(|| {
            Failure::Final(self.network_error(address, "the server sent a malformed or insecure redirect"))
        })
    }

    fn send(&self, address: Address<'_>, url: &Uri, ask: Ask) -> Result<Response<Body>, Failure> {
        let mut request = Request::builder().uri(url).header("accept-encoding", "identity");
        if let Some(authorization) = self.authorization.as_ref().filter(|_| url::same_origin(url, &self.origin)) {
            request = request.header("authorization", authorization);
        }
        request = match ask {
            Ask::Head { .. } => request.method(Method::HEAD),
            Ask::Get { offset: 0 } => request,
            Ask::Get { offset } => request.header("range", format!("bytes={offset}-")),
        };
        let request = request.body(()).map_err(|error| Failure::Final(self.network_error(address, error)))?;
        let request = self.agent.configure_request(request);
        let request = match ask {
            Ask::Head { deadline } => request.timeout_global(Some(deadline.saturating_duration_since(Instant::now()))),
            Ask::Get { .. } => request.timeout_per_read(Some(self.stall_timeout)),
        };
        self.agent.run(request.build()).map_err(|error| match error {
            ureq::Error::Timeout(_) => {
                Failure::passing(self.network_error(address, "the server did not answer in time"))
            }
            error if is_certificate_error(&error) => {
                let cause = format!("{error} (SSL_CERT_FILE names the certificates to trust)");
                Failure::Final(self.network_error(address, cause))
            }
            error => Failure::passing(self.network_error(address, error)),
        })
    }

    fn refusal(&self, address: Address<'_>, url: &Uri, response: &Response<Body>) -> Failure {
        let model = self.id.clone();
        let status = response.status();
        let pause = asked_pause(response.headers());
        let other = self.network_error(address, format!("the server answered {status}"));
        Failure::Final(match (status.as_u16(), header(response, "x-error-code")) {
            (429, _) => {
                return Failure::Passing {
                    error: CheckpointError::RateLimited { model, wait: in_words(pause) },
                    pause,
                };
            }
            (408 | 500.., _) => return Failure::Passing { error: other, pause },
            // A storage host that refuses a link says nothing about the user's rights. The next link may work.
            _ if !url::same_origin(url, &self.origin) => return Failure::passing(other),
            (_, Some("GatedRepo")) => CheckpointError::Denied { model },
            (_, Some("RepoNotFound")) => CheckpointError::ModelNotFound { model },
            (_, Some("RevisionNotFound")) => {
                CheckpointError::RevisionNotFound { model, revision: address.revision.to_owned() }
            }
            // The hub does not tell strangers whether a model is private or does not exist.
            (401, _) if self.authorization.is_none() => CheckpointError::ModelNotFound { model },
            (401 | 403, _) => CheckpointError::Denied { model },
            _ => other,
        })
    }
}

#[derive(Clone, Copy)]
enum Ask {
    Head { deadline: Instant },
    Get { offset: u64 },
}

fn bearer(token: &str) -> Result<HeaderValue, CheckpointError> {
    let value = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| token.is_ascii());
    let mut value = value.ok_or_else(|| CheckpointError::InvalidName {
        what: "access token",
        value: "HF_TOKEN".to_owned(),
        remedy: "set it, or the token file, to one line of ASCII as the hub shows it",
    })?;
    value.set_sensitive(true);
    Ok(value)
}

fn is_certificate_error(error: &ureq::Error) -> bool {
    match error {
        ureq::Error::Rustls(_) => true,
        ureq::Error::Io(error) => {
            matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
        }
        _ => false,
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Why the body is not of a file that has `size` bytes, if the headers tell.
fn mismatch(response: &Response<Body>, size: u64) -> Option<String> {
    let stated = match response.status() {
        StatusCode::OK => header(response, "content-length"),
        _ => header(response, "content-range").and_then(|range| range.rsplit('/').next()),
    };
    let is_page = header(response, "content-type").is_some_and(|kind| kind.starts_with("text/html"));
    match stated.and_then(|stated| stated.parse::<u64>().ok()) {
        // Some servers call everything a page.
        Some(stated) if stated == size => None,
        _ if is_page => Some(WEB_PAGE.to_owned()),
        stated => stated.map(|stated| format!("the server offered {stated} bytes for a file of {size}")),
    }
}
