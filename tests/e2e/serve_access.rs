//! Who may use `ocellus serve`, and what a request may make it read.

use std::fs;

use serde_json::{Value, json};

use crate::command::{CAT, TINY_LLAMA, TINY_SMOLVLM, root};
use crate::dialogue::{Dialogue, greeting};
use crate::file_server::FileServer;
use crate::server::{COMPLETIONS, Reply, Server};

fn greet(server: &Server, header: &str, value: &str) -> Reply {
    server.call("POST", COMPLETIONS, &[(header, value)], &greeting().to_string())
}

/// The recorded question about the cat, with the picture at `url`.
fn about(url: &str) -> Value {
    let mut request = Dialogue::named("conversations", "first").row();
    request["messages"][0]["content"][0] = json!({"type": "image_url", "image_url": {"url": url}});
    request
}

#[test]
fn a_key_is_asked_of_all_but_the_health_route() {
    let server = Server::start(TINY_LLAMA, &["--api-key", "sesame"]);
    for wrong in ["Bearer", "Bearer sesam", "Bearer sesame2", "sesame", "Basic sesame"] {
        greet(&server, "authorization", wrong).assert_refused(401, "invalid_api_key");
    }
    server.post(&greeting()).assert_refused(401, "invalid_api_key");
    server.get("/v1/models").assert_refused(401, "invalid_api_key");
    assert_eq!(server.get("/health").status, 200);
    assert_eq!(greet(&server, "authorization", "Bearer sesame").status, 200);
}

#[test]
fn by_default_it_is_on_loopback_and_knows_no_other_host_name_or_origin() {
    let server = Server::start(TINY_LLAMA, &[]);
    assert!(server.address.starts_with("127.0.0.1:"), "{}", server.address);
    for host in ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"] {
        assert_eq!(greet(&server, "host", host).status, 200, "{host}");
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test:8000"] {
        greet(&server, "host", host).assert_refused(403, "host_not_allowed");
    }
    for origin in ["https://other.test", "http://localhost:5173", "null"] {
        let reply = greet(&server, "origin", origin);
        reply.assert_refused(403, "origin_not_allowed");
        assert_eq!(reply.header("access-control-allow-origin"), None);
        server.call("OPTIONS", COMPLETIONS, &[("origin", origin)], "").assert_refused(403, "origin_not_allowed");
    }
}

#[test]
fn it_takes_the_host_names_and_origins_that_it_is_told() {
    let page = "http://localhost:5173";
    let flags = ["--allow-host", "box.test", "--allow-origin", "http://localhost:5173/", "--api-key", "k"];
    let server = Server::start(TINY_LLAMA, &flags);
    let asking = [("origin", page), ("access-control-request-headers", "authorization, content-type")];
    let leave = server.call("OPTIONS", COMPLETIONS, &asking, "");
    assert_eq!((leave.status, leave.header("access-control-allow-origin")), (204, Some(page)));
    assert_eq!(leave.header("access-control-allow-headers"), Some(asking[1].1));

    let headers = [("host", "box.test:8000"), ("origin", page), ("authorization", "Bearer k")];
    for (sent, status) in [(3, 200), (2, 401)] {
        let reply = server.call("POST", COMPLETIONS, &headers[..sent], &greeting().to_string());
        assert_eq!((reply.status, reply.header("access-control-allow-origin")), (status, Some(page)));
    }
    greet(&server, "host", "other.test").assert_refused(403, "host_not_allowed");
    greet(&server, "origin", "http://localhost:5174").assert_refused(403, "origin_not_allowed");
}

#[test]
fn by_default_it_fetches_no_url_and_reads_no_file() {
    let (server, files) = (Server::start(TINY_SMOLVLM, &[]), FileServer::start());
    server.post(&about(&files.url(CAT))).assert_refused(400, "url_not_allowed");
    let absolute = root().join(CAT).display().to_string();
    for path in [CAT, &absolute, &format!("file://{absolute}"), "-"] {
        server.post(&about(path)).assert_refused(400, "file_not_allowed");
    }
    for kind in ["audio_url", "video_url", "image"] {
        let request = json!({"messages": [{"role": "user", "content": [{"type": kind, kind: files.url(CAT)}]}]});
        server.post(&request).assert_refused(400, "url_not_allowed");
    }
    assert_eq!(files.requests(), [""; 0]);
}

#[test]
fn it_reads_urls_and_one_folder_if_it_is_told_to() {
    let (outer, files) = (tempfile::tempdir().unwrap(), FileServer::start());
    let (folder, outside) = (outer.path().join("shared"), outer.path().join("shared-not.png"));
    fs::create_dir(&folder).unwrap();
    for copy in [&folder.join("a cat.png"), &outside] {
        fs::copy(root().join(CAT), copy).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, folder.join("link.png")).unwrap();
    let server = Server::start(TINY_SMOLVLM, &["--allow-urls", "--allow-files", folder.to_str().unwrap()]);

    let case = Dialogue::named("conversations", "first");
    for url in [files.url(CAT), "a cat.png".into(), format!("file://{}/a%20cat.png", folder.display())] {
        assert_eq!(server.post(&about(&url)).text(), case.text(), "{url}");
    }
    server.post(&about(&files.url("absent.png"))).assert_refused(400, "invalid_image");
    let refusals = [outside.to_str().unwrap(), "../shared-not.png", "link.png", "absent.png", "."]
        .map(|path| server.post(&about(path)).assert_refused(400, "file_not_allowed"));
    assert!(refusals.iter().all(|refusal| *refusal == refusals[0]), "{refusals:?}");
}
